/* A day of history at 99 Hz, sped up: a second at 5940 Hz has the samples of a minute. */
#include "test/sample/shell_number.h"
#include "test/support/bench.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

/* Two CPUs' worth of stock programs, for some seconds. */
#define LOAD                                                                                       \
	"timeout %u python3 -c 'import json, re\n"                                                 \
	"while 1: re.findall(r\"\\w+\", json.dumps(sorted(map(str, range(9999)))))' & "            \
	"timeout %u sh -c 'while :; do tar -cf - /usr/include 2>&- | xz -1 >/dev/null; done'; "    \
	"wait; echo 0"

/* Compiles this project, on two CPUs. */
#define BUILD                                                                                      \
	"while ls $SOURCE/pmc/*/*.c; do :; done | timeout %u xargs -P2 -n1 cc -D_GNU_SOURCE "      \
	"-I$SOURCE -c -o /dev/null 2>&-; echo 0"

enum {
	PERIODS_A_DAY = 1440,
	WARM_S = 2,
	RUN_S = 10,
};

static double daemon_s(pid_t daemon)
{
	return number_from("awk '{ print $14 + $15 + $16 + $17 }' /proc/%d/stat", daemon) /
	       (double)sysconf(_SC_CLK_TCK);
}

/* Lowers the limit from `kb` until fewer than `count` periods fit, and so finds their size. */
static unsigned newest_kb(unsigned kb, unsigned count)
{
	glob_t periods;

	for (size_t left = count; kb > 4 && left >= count; globfree(&periods)) {
		bench_write("ctl", "history 1s 1h %uK", --kb);
		if (glob("history/*", 0, NULL, &periods) != 0)
			errx(1, "there are no periods");
		left = periods.gl_pathc;
	}
	return kb;
}

/* The last period is short, and the first ones pay for the dictionary. */
static double period_kb(void)
{
	const unsigned seven_kb = newest_kb(2048, 7);

	return (seven_kb - newest_kb(seven_kb, 2)) / 5.0;
}

static void measure(const struct bench_mount *mount, const char *sampling)
{
	char work[100];

	bench_write("ctl", "clear; cpus all; set cpu-clock; freq 5940; %s; history 1s 1h; enable",
		    sampling);
	number_from(LOAD, WARM_S, WARM_S);
	const double before_s = daemon_s(mount->daemon);
	number_from(LOAD, RUN_S, RUN_S);
	const double used_s = daemon_s(mount->daemon) - before_s;
	bench_write("ctl", "disable");
	snprintf(work, sizeof(work), "a day with %s: share of a core", sampling);
	bench_at_most(work, 100 * used_s / (RUN_S * 60), "%", 1);
	snprintf(work, sizeof(work), "a day with %s: memory", sampling);
	bench_at_most(work, period_kb() * PERIODS_A_DAY / 1024, "MB", 64);
}

/* Execs cannot be sped up, so this runs at the real rate. */
static void measure_build(const struct bench_mount *mount)
{
	bench_write("ctl", "clear; set cpu-clock; freq 99; stack dwarf; history 1m 24h; enable");
	number_from(BUILD, 2 * RUN_S);
	const double before_s = daemon_s(mount->daemon);
	number_from(BUILD, 2 * RUN_S);
	bench_at_most("a build with stack dwarf: share of a core",
		      100 * (daemon_s(mount->daemon) - before_s) / (2 * RUN_S), "%", 1);
}

int main(void)
{
	struct bench_mount *mount = bench_mount(NULL);
	const double idle_kb = bench_process_status(mount->daemon, "VmRSS");

	if (mkdir("bank/b", 0700) < 0 || chdir("bank/b") < 0)
		err(1, "bank/b");
	measure(mount, "stack");
	measure(mount, "stack dwarf");
	measure_build(mount);
	if (chdir("..") < 0 || rmdir("b") < 0)
		err(1, "rmdir");
	sleep(2);
	bench_at_most("memory that stays once the bank has gone",
		      (bench_process_status(mount->daemon, "VmRSS") - idle_kb) / 1024, "MB", 8);
	bench_unmount(mount);
	return bench_status();
}

/*
 * A day of history at 99 Hz on two CPUs, sped up in two ways. Stock programs give the cost of a
 * period, since a second at 5940 Hz has the samples of a minute. They cannot be sampled much
 * faster, so the whole day, and ten of them, are of a tracepoint in a program with 512 different
 * stacks.
 */
#include "pmc/base/clock.h"
#include "test/sample/shell_number.h"
#include "test/support/bench.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL "syscalls:sys_enter_sched_get_priority_min"
#define LINEAR 15.0 /* ten times, and room for noise and for the caches */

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
	SAMPLES_A_PERIOD = 2 * 99 * 60,
	WARM_S = 1,
	RUN_S = 4,
	BUILD_S = 20,
	FEW_SAMPLES = 100,
	WORKERS = 2,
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
	const unsigned five_kb = newest_kb(512, 5);

	return (five_kb - newest_kb(five_kb, 2)) / 3.0;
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
	snprintf(work, sizeof(work), "stock programs, %s, for a day: share of a core", sampling);
	bench_at_most(work, 100 * used_s / (RUN_S * 60), "%", 1);
	snprintf(work, sizeof(work), "stock programs, %s, for a day: memory", sampling);
	bench_at_most(work, period_kb() * PERIODS_A_DAY / 1024, "MB", 64);
}

/* Execs cannot be sped up, so this runs at the real rate. */
static void measure_build(const struct bench_mount *mount)
{
	bench_write("ctl", "clear; set cpu-clock; freq 99; stack dwarf; history 1m 24h; enable");
	number_from(BUILD, BUILD_S);
	const double before_s = daemon_s(mount->daemon);
	number_from(BUILD, BUILD_S);
	bench_at_most("a build with stack dwarf: share of a core",
		      100 * (daemon_s(mount->daemon) - before_s) / BUILD_S, "%", 1);
}

static pid_t start_worker(unsigned index)
{
	char path[PATH_MAX], name[16];
	const pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid > 0)
		return pid;
	snprintf(path, sizeof(path), "%s/test/sample/subject", getenv("BUILD"));
	snprintf(name, sizeof(name), "worker%u", index);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && chdir("/") == 0)
		execl(path, path, "-n", name, "-d", "8", "branch", "1000000000000", NULL);
	_exit(1);
}

static uint64_t count_of(int fd)
{
	char text[32] = "";

	if (pread(fd, text, sizeof(text) - 1, 0) < 0)
		err(1, "ctr00");
	return strtoull(text, NULL, 10);
}

/* A change of length closes a period, and each is named by the second after the last. */
static void close_periods(unsigned count, unsigned samples_each)
{
	const int fd = bench_open("ctr00", O_RDONLY);
	const uint64_t before = count_of(fd);
	static unsigned closed;

	for (uint64_t i = 1; i <= count; i++) {
		while (count_of(fd) < before + i * samples_each)
			usleep(200);
		bench_write("ctl", "history %us 24h", 3600 + closed++ % 2);
	}
	close(fd);
}

static double milliseconds_of(char *command)
{
	const uint64_t start_ns = clock_now_ns();

	bench_shell(command);
	return (double)(clock_now_ns() - start_ns) / NS_PER_MS;
}

struct day_costs {
	double mb, daemon_s, profile_ms, list_ms, expiry_ms;
};

static struct day_costs run_periods(const struct bench_mount *mount, unsigned count, unsigned samples_each)
{
	const double before_kb = bench_process_status(mount->daemon, "VmRSS");
	struct day_costs costs = { .daemon_s = -daemon_s(mount->daemon) };
	pid_t workers[WORKERS];

	bench_write("ctl",
		    "pid %d; buffer 64M; set " CALL "; period 1; stack; history 2h 24h; enable",
		    getpid());
	for (unsigned i = 0; i < WORKERS; i++)
		workers[i] = start_worker(i);
	close_periods(count, samples_each);
	for (unsigned i = 0; i < WORKERS; i++) {
		kill(workers[i], SIGKILL);
		waitpid(workers[i], NULL, 0);
	}
	bench_write("ctl", "disable");
	costs.daemon_s += daemon_s(mount->daemon);
	usleep(700000); /* for the daemon to trim its heap */
	costs.mb = (bench_process_status(mount->daemon, "VmRSS") - before_kb) / 1024;
	costs.profile_ms = milliseconds_of("cat profile >/dev/null");
	costs.list_ms = milliseconds_of("ls -l history >/dev/null");
	bench_at_least("periods kept", number_from("ls history | wc -l"), "", count);
	bench_at_least("samples in them",
		       number_from("awk '!/^.lost/ { sum += $NF } END { print sum }' profile"), "",
		       0.95 * count * samples_each);
	costs.expiry_ms = milliseconds_of("echo 'history 1s 1s' >ctl");
	bench_write("ctl", "clear; nohistory");
	return costs;
}

/* Ten days are compared with one at the same number of samples for each period, which is fewer. */
static void measure_days(const struct bench_mount *mount)
{
	const struct day_costs whole = run_periods(mount, PERIODS_A_DAY, SAMPLES_A_PERIOD);
	bench_at_most("a whole day: share of a core", 100 * whole.daemon_s / (PERIODS_A_DAY * 60), "%", 1);
	bench_at_most("a whole day: memory", whole.mb, "MB", 64);
	bench_figure("a whole day: the bank's profile", whole.profile_ms, "ms");

	const struct day_costs one = run_periods(mount, PERIODS_A_DAY, FEW_SAMPLES);
	const struct day_costs ten = run_periods(mount, 10 * PERIODS_A_DAY, FEW_SAMPLES);
	bench_ratio("ten days: memory", ten.mb, "one day", one.mb, "MB", LINEAR);
	bench_ratio("ten days: recording", ten.daemon_s, "one day", one.daemon_s, "s", LINEAR);
	bench_ratio("ten days: the bank's profile", ten.profile_ms, "one day", one.profile_ms, "ms",
		    LINEAR);
	bench_ratio("ten days: ls -l history", ten.list_ms, "one day", one.list_ms, "ms", LINEAR);
	bench_ratio("ten days: expiry of all", ten.expiry_ms, "one day", one.expiry_ms, "ms",
		    LINEAR);
}

int main(void)
{
	struct bench_mount *mount = bench_mount(NULL);
	const double idle_kb = bench_process_status(mount->daemon, "VmRSS");

	if (mkdir("bank/b", 0700) < 0 || chdir("bank/b") < 0)
		err(1, "bank/b");
	measure_days(mount);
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

/*
 * A day of history at 99 Hz on two CPUs, sped up in two ways. Stock programs give the cost of a
 * period, since a second at 5940 Hz has the samples of a minute. They cannot be sampled much
 * faster, so the whole day, and ten of them, are of a tracepoint that this program hits with 512
 * different stacks.
 */
#include "pmc/base/clock.h"
#include "pmc/base/pairmap.h"
#include "test/sample/shell_number.h"
#include "test/sample/subject.h"
#include "test/support/bench.h"

#include <glob.h>
#include <pthread.h>
#include <sys/stat.h>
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
	BUILD_WARM_S = 20,
	PERIOD_S = 60,
	WARM_S = 2,
	RUN_S = 10,
	FEW_SAMPLES = 20,
	DEPTH = 9,
};

/* With its parsers, whether they have ended or not. */
static double daemon_s(pid_t daemon)
{
	return number_from("for pid in %d $(pgrep -P %d); do cat /proc/$pid/stat 2>&-; done | "
			   "awk '{ sum += $14 + $15 + $16 + $17 } END { print sum }'",
			   daemon, daemon) /
	       (double)sysconf(_SC_CLK_TCK);
}

/* Lowers the limit from `kb` until fewer than `count` periods fit, and so finds their size. */
static unsigned newest_kb(unsigned kb, unsigned count)
{
	glob_t periods;

	for (size_t kept = count; kb > 4 && kept >= count; globfree(&periods)) {
		bench_write("ctl", "history 1s 1h %uK", --kb);
		if (glob("history/*", 0, NULL, &periods) != 0)
			errx(1, "there are no periods");
		kept = periods.gl_pathc;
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
	snprintf(work, sizeof(work), "stock programs, %s, for a day: share of a core", sampling);
	bench_at_most(work, 100 * used_s / (RUN_S * 60), "%", 1);
	snprintf(work, sizeof(work), "stock programs, %s, for a day: memory", sampling);
	bench_at_most(work, period_kb() * PERIODS_A_DAY / 1024, "MB", 64);
}

/* Execs cannot be sped up, so this runs at the real rate, for a period and the end of one. */
static void measure_build(const struct bench_mount *mount, const char *stack)
{
	const double start_s = daemon_s(mount->daemon);
	char work[100];

	bench_write("ctl", "clear; set cpu-clock; freq 99; %s; history 1m 24h; enable", stack);
	number_from(BUILD, BUILD_WARM_S);
	const double warm_s = daemon_s(mount->daemon);
	number_from(BUILD, PERIOD_S);
	const double used_s = daemon_s(mount->daemon) - warm_s;
	snprintf(work, sizeof(work), "a build, %s: meeting its programs", stack);
	bench_figure(work, warm_s - start_s, "s");
	/* The daemon reads its programs anew every hour. */
	snprintf(work, sizeof(work), "a build, %s: share of a core", stack);
	bench_at_most(work, 100 * (used_s / PERIOD_S + (warm_s - start_s) / 3600), "%", 1);
}

/* The bits of `path` choose the callers. The nops prevent merging and tail calls. */
static void left(unsigned path, unsigned depth);
static void right(unsigned path, unsigned depth);

__attribute__((always_inline)) static inline void descend(unsigned path, unsigned depth)
{
	if (depth)
		(path & 1 ? left : right)(path >> 1, depth - 1);
	else
		call_kernel(1);
}

__attribute__((noinline)) static void left(unsigned path, unsigned depth)
{
	descend(path, depth);
	__asm__ volatile("nop");
}

__attribute__((noinline)) static void right(unsigned path, unsigned depth)
{
	descend(path, depth);
	__asm__ volatile("nop; nop");
}

static void *make_calls(void *count)
{
	const uint64_t seed = clock_now_ns();

	for (unsigned i = 0; i < *(const unsigned *)count; i++)
		descend((unsigned)hash_pair(seed, i), DEPTH);
	return NULL;
}

/* A change of length closes a period, and each is named by the second after the last. */
static void close_periods(unsigned count, unsigned samples_each)
{
	for (unsigned i = 0; i < count; i++) {
		unsigned half = samples_each / 2;
		pthread_t other;

		if (pthread_create(&other, NULL, make_calls, &half) != 0)
			errx(1, "cannot start a thread");
		make_calls(&half);
		pthread_join(other, NULL);
		bench_write("ctl", "history %us 24h", 3600 + i % 2);
	}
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

static struct day_costs run_periods(unsigned count, unsigned samples_each)
{
	struct bench_mount *mount = bench_mount(NULL);
	const double before_kb = bench_process_status(mount->daemon, "RssAnon");
	struct day_costs costs = { .daemon_s = -daemon_s(mount->daemon) };

	if (mkdir("bank/b", 0700) < 0 || chdir("bank/b") < 0)
		err(1, "bank/b");
	bench_write("ctl",
		    "pid %d; buffer 64M; set " CALL "; period 1; stack; history 2h 24h; enable",
		    getpid());
	close_periods(count, samples_each);
	bench_write("ctl", "disable");
	costs.daemon_s += daemon_s(mount->daemon);
	usleep(700000); /* for the daemon to trim its heap */
	costs.mb = (bench_process_status(mount->daemon, "RssAnon") - before_kb) / 1024;
	costs.profile_ms = milliseconds_of("cat profile >/dev/null");
	costs.list_ms = milliseconds_of("ls -l history >/dev/null");
	bench_at_least("periods kept", number_from("ls history | wc -l"), "", count);
	bench_at_least("samples in them",
		       number_from("awk '!/^.lost/ { sum += $NF } END { print sum }' profile"), "",
		       (double)count * samples_each);
	costs.expiry_ms = milliseconds_of("echo 'history 1s 1s' >ctl");
	bench_unmount(mount);
	return costs;
}

/* Ten days are compared with one at the same number of samples for each period, which is fewer. */
static void measure_days(void)
{
	const struct day_costs whole = run_periods(PERIODS_A_DAY, SAMPLES_A_PERIOD);
	bench_at_most("a whole day: share of a core", 100 * whole.daemon_s / (PERIODS_A_DAY * 60),
		      "%", 1);
	bench_at_most("a whole day: memory", whole.mb, "MB", 64);
	bench_figure("a whole day: the bank's profile", whole.profile_ms, "ms");

	const struct day_costs one = run_periods(PERIODS_A_DAY, FEW_SAMPLES);
	const struct day_costs ten = run_periods(10 * PERIODS_A_DAY, FEW_SAMPLES);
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
	measure(mount, "stack");
	measure(mount, "stack dwarf");
	measure_build(mount, "stack");
	measure_build(mount, "stack dwarf");
	if (chdir("..") < 0 || rmdir("b") < 0)
		err(1, "rmdir");
	sleep(2);
	bench_at_most("memory that stays once the bank has gone",
		      (bench_process_status(mount->daemon, "VmRSS") - idle_kb) / 1024, "MB", 8);
	bench_unmount(mount);
	measure_days();
	return bench_status();
}

/* What the daemon costs to start, to reconfigure, and to leave running. */
#include "test/support/bench.h"

#include <err.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	ROUNDS = 21,
	/* Long enough for the daemon's spare threads to end. */
	SETTLE_SECONDS = 3,
	IDLE_SECONDS = 10,
};

static struct bench_mount *mount;

static void unmount(void *unused)
{
	(void)unused;
	if (mount)
		bench_unmount(mount);
}

static void mount_and_count(void *unused)
{
	(void)unused;
	mount = bench_mount(NULL);
	bench_write("core0000/ctr00ctl", "enable\n");
	bench_read("core0000/ctr00");
}

static void count_tracepoint(void *unused)
{
	(void)unused;
	bench_write("all/ctr00ctl", "set syscalls:sys_enter_getsid; enable\n");
}

static void command(void *line)
{
	bench_write("all/ctr00ctl", "%s\n", (const char *)line);
}

static void time_after_tracepoint(const char *work, void *line)
{
	struct bench_job job = { .prepare = count_tracepoint, .run = command, .context = line };

	bench_at_most(work, bench_time(job, ROUNDS) / 1000, "ms", 5);
}

/* How often the daemon's threads have gone to sleep, which each does once for a wake-up. */
static double sleeps(void)
{
	char pattern[64];
	glob_t tasks;
	double total = 0;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", mount->daemon);
	if (glob(pattern, 0, NULL, &tasks) != 0)
		errx(1, "the daemon is gone");
	for (size_t i = 0; i < tasks.gl_pathc; i++)
		total += bench_process_status(atoi(strrchr(tasks.gl_pathv[i], '/') + 1),
					      "voluntary_ctxt_switches");
	globfree(&tasks);
	return total;
}

static void measure_idle(void)
{
	unmount(NULL);
	mount_and_count(NULL);
	bench_write("all/ctl", "preset default; enable\n");
	bench_write("ctl", "bank/self mkdir\nbank/self pid self; preset default; enable\n");
	bench_write("core0000/ctr01ctl", "set sched:sched_switch; enable\n");
	bench_read("stat");
	sleep(SETTLE_SECONDS);

	double before = sleeps();

	sleep(IDLE_SECONDS);

	double after = sleeps();

	/* The sum falls when a thread ends, which is a wake-up too. */
	bench_at_most("wake-ups in 10 idle seconds", after < before ? 1 : after - before, "", 0);
	bench_at_most("resident memory while idle",
		      bench_process_status(mount->daemon, "VmRSS") / 1024, "MB", 8);

	bench_write("ctl", "bank/busy mkdir; cpus all; set cpu-clock; freq 999; stack; enable\n");
	bench_shell("ls -R /usr >/dev/null");
	bench_write("ctl", "bank/busy disable\n");
	bench_read("bank/busy/flame.svg");
	bench_read("bank/busy/profile");
	bench_shell("rmdir bank/busy");
	sleep(SETTLE_SECONDS);
	bench_at_most("  and after a profile has come and gone",
		      bench_process_status(mount->daemon, "VmRSS") / 1024, "MB", 8);
}

int main(void)
{
	struct bench_job mounting = { .prepare = unmount, .run = mount_and_count };

	bench_at_most("mount, enable and read", bench_time(mounting, ROUNDS) / 1000, "ms", 200);
	time_after_tracepoint("replace a tracepoint", "set syscalls:sys_enter_getpgid");
	time_after_tracepoint("clear a tracepoint", "clear");
	measure_idle();
	return bench_status();
}

/* What the daemon costs to start, to reconfigure, and to leave running. */
#include "test/bench/idle.h"
#include "test/support/bench.h"

#include <stddef.h>

enum {
	ROUNDS = 21,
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

static void measure_idle(void)
{
	unmount(NULL);
	mount_and_count(NULL);
	bench_write("all/ctl", "preset default; enable\n");
	bench_write("ctl", "bank/self mkdir\nbank/self pid self; preset default; enable\n");
	bench_write("core0000/ctr01ctl", "set sched:sched_switch; enable\n");
	bench_read("stat");
	check_idle(mount->daemon, "resident memory while idle", true);

	bench_write("ctl", "bank/busy mkdir; cpus all; set cpu-clock; freq 999; stack; enable\n");
	bench_shell("ls -R /usr >/dev/null");
	bench_write("ctl", "bank/busy disable\n");
	bench_read("bank/busy/flame.svg");
	bench_read("bank/busy/profile");
	bench_shell("rmdir bank/busy");
	check_idle(mount->daemon, "  and after a profile has come and gone", false);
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

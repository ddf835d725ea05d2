/* How long other banks' requests take while one slow thing runs, against their idle time. */
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "test/support/bench.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_CALLS = 20000,
	TRACEPOINTS = 100,
	TARGET = 10
};
#define PACE_NS NS_PER_MS

struct probe {
	const char *name;
	void (*run)(void);
	double idle_us;
	double times_us[MAX_CALLS];
	unsigned count;
};

static struct bench_mount *mount;
static atomic_bool stopping;
static pid_t threads;

static void read_count(void)
{
	bench_read("core0000/ctr00");
}

static void write_line(void)
{
	bench_write("bank/other/ctl", "enable\n");
}

static void use_clone(void)
{
	char name[64];
	const int fd = bench_open("bank/clone", O_RDWR);

	if (read(fd, name, sizeof(name)) <= 0)
		err(1, "clone");
	close(fd);
}

static struct probe probes[] = {
	{ .name = "read", .run = read_count },
	{ .name = "write", .run = write_line },
	{ .name = "clone", .run = use_clone },
};

/* A call that is held up also holds up those that fall due meanwhile, so each is timed from then.
 */
static void *run_probe(void *argument)
{
	struct probe *probe = argument;
	uint64_t due_ns = clock_now_ns(), done_ns = 0;

	for (probe->count = 0; !stopping && probe->count < MAX_CALLS; due_ns += PACE_NS) {
		if (due_ns > done_ns) {
			const struct timespec due = clock_timespec(due_ns);

			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
			due_ns = clock_now_ns();
		}
		probe->run();
		done_ns = clock_now_ns();
		probe->times_us[probe->count++] = (double)(done_ns - due_ns) / 1000;
	}
	return NULL;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Returns the time that nine calls in ten stay under, and leaves the times sorted. */
static double probe_during(struct probe *probe, void (*slow)(void))
{
	pthread_t thread;

	stopping = false;
	if (pthread_create(&thread, NULL, run_probe, probe) != 0)
		errx(1, "cannot start a thread");
	slow();
	stopping = true;
	pthread_join(thread, NULL);
	qsort(probe->times_us, probe->count, sizeof(double), ascending);
	return probe->times_us[probe->count * 9 / 10];
}

static void rest(void)
{
	sleep(1);
}

static void take_samples(void)
{
	bench_write("bank/samples/ctl", "reset; enable\n");
	bench_shell("workload getsid 1000000");
	bench_write("bank/samples/ctl", "disable\n");
}

static void render(void)
{
	bench_read("bank/samples/profile");
	bench_read("bank/samples/flame.svg");
}

static void attach(void)
{
	bench_write("bank/slow/ctl", "pid %d; set cs,page-faults,task-clock; enable\n", threads);
}

static void make_bank(void)
{
	if (mkdir("bank/slow", 0755) < 0)
		err(1, "mkdir");
}

static unsigned count_descriptors(void)
{
	char path[32];
	struct stat fds;

	snprintf(path, sizeof(path), "/proc/%d/fd", mount->daemon);
	if (stat(path, &fds) < 0 || fds.st_size == 0)
		bench_skip("needs Linux 6.2, to count descriptors");
	return (unsigned)fds.st_size;
}

static unsigned usual_descriptors;

static void remove_bank(void)
{
	if (rmdir("bank/slow") < 0)
		err(1, "rmdir");
	while (count_descriptors() > usual_descriptors + 8)
		usleep(20000);
}

static void attach_and_remove(void)
{
	attach();
	remove_bank();
}

static void open_tracepoints(void)
{
	char name[256];
	FILE *names = fopen("ctrdesc", "r");

	make_bank();
	bench_write("bank/slow/ctl", "pid self\n");
	for (int slot = 0; names && slot < TRACEPOINTS && fgets(name, sizeof(name), names);)
		if (strncmp(name, "syscalls:sys_exit_", 18) == 0)
			bench_write("bank/slow/ctl", "ctr%02d set %s", slot++, name);
	if (!names || fclose(names) != 0)
		err(1, "ctrdesc");
}

static void compare(const char *slow_work, void (*prepare)(void), void (*slow)(void))
{
	char work[96];

	for (struct probe *probe = probes; probe < probes + ARRAY_LEN(probes); probe++) {
		prepare();
		snprintf(work, sizeof(work), "%s, during %s", probe->name, slow_work);
		bench_ratio(work, probe_during(probe, slow), "idle", probe->idle_us, "us", TARGET);
		bench_figure("  the slowest", probe->times_us[probe->count - 1], "us");
	}
}

static void scrape(void)
{
	bench_read("metrics.prom");
}

/* Once the bank counts, a scrape has 15,000 descriptors of its own to read. */
static void compare_scrape(void)
{
	static struct probe probe = { .run = scrape };
	const double idle_us = probe_during(&probe, rest);

	make_bank();
	probe_during(&probe, attach);
	bench_ratio("metrics.prom, during that attach (median)", probe.times_us[probe.count / 2],
		    "idle", idle_us, "us", TARGET);
	remove_bank();
}

static void start_threads(void)
{
	char ready[] = "/tmp/pmcfs-bench.XXXXXX";

	close(mkstemp(ready));
	unlink(ready);
	threads = fork();
	if (threads == 0 && chdir("/") == 0)
		execlp("workload", "workload", "-t", "5000", "-w", ready, "getsid", "0", NULL);
	if (threads <= 0)
		err(1, "workload");
	while (unlink(ready) < 0)
		if (usleep(10000) < 0 || waitpid(threads, NULL, WNOHANG) != 0)
			errx(1, "cannot start 5,000 threads");
}

int main(void)
{
	mount = bench_mount("counters=100");
	bench_write("core0000/ctl", "set page-faults; enable\n");
	bench_write("ctl", "bank/other mkdir; cpus 0; set page-faults\n");
	bench_write("ctl", "bank/samples mkdir; pid self; buffer 128M\n");
	bench_write("ctl", "bank/samples set syscalls:sys_enter_getsid; period 1; stack\n");
	for (struct probe *probe = probes; probe < probes + ARRAY_LEN(probes); probe++)
		probe->idle_us = probe_during(probe, rest);

	compare("a render", take_samples, render);
	if (rmdir("bank/samples") < 0)
		err(1, "rmdir");
	usual_descriptors = count_descriptors();
	compare("the closing of 100 tracepoints", open_tracepoints, remove_bank);
	start_threads();
	compare("an attach to 5,000 threads and its removal", make_bank, attach_and_remove);
	compare_scrape();
	kill(threads, SIGKILL);
	waitpid(threads, NULL, 0);
	return bench_status();
}

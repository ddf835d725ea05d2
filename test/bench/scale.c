/* Time and memory at ten times the usual number of banks, and of threads. */
#include "pmc/base/array.h"
#include "test/bench/counter.h"
#include "test/support/bench.h"

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	FEW = 100,
	MANY = 1000,
	ROUNDS = 9,
	/* Keeps the daemon from hearing of several changes at once. */
	PAUSE_US = 2000,
	/* Ten times the work, and a fifth more for caches and noise. */
	GROWTH_LIMIT = 12,
};

enum figure {
	BUILD,
	READ,
	FOLLOW,
	REMOVE,
	MEMORY,
	FIGURES,
};

/* A way to load the daemon with `size` of something. */
struct load {
	const char *name;
	void (*prepare)(unsigned size);
	void (*step[MEMORY])(unsigned size);
	void (*finish)(unsigned size);
	double set_up_limit;
};

static const char *bank_path(unsigned index)
{
	static char path[32];

	snprintf(path, sizeof(path), "bank/b%u", index);
	return path;
}

/* Rare events: a thousand counters of a common one would make it cost a thousandfold. */
static void make_bank(unsigned index, const char *target)
{
	if (mkdir(bank_path(index), 0755) != 0)
		err(1, "mkdir");
	bench_write("ctl", "%s %s; set major-faults,alignment-faults; enable\n", bank_path(index),
		    target);
}

static void make_cpu_banks(unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		make_bank(i, "cpus 0");
}

static void read_stat(unsigned size)
{
	(void)size;
	bench_read("stat");
}

static void remove_banks(unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		if (rmdir(bank_path(i)) != 0)
			err(1, "rmdir");
}

static void open_raw_events(void *size)
{
	static int fds[2 * MANY];
	const unsigned count = 2 * *(const unsigned *)size;
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	for (unsigned i = 0; i < count; i++) {
		fds[i] = counter_open(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
		if (fds[i] < 0)
			err(1, "perf_event_open");
	}
	for (unsigned i = 0; i < count; i++)
		close(fds[i]);
}

static pid_t sleepers[MANY];

static void start_sleepers(unsigned size)
{
	for (unsigned i = 0; i < size; i++) {
		sleepers[i] = fork();
		if (sleepers[i] < 0)
			err(1, "fork");
		if (sleepers[i] > 0)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			pause();
	}
}

static void make_process_banks(unsigned size)
{
	char target[32];

	for (unsigned i = 0; i < size; i++) {
		snprintf(target, sizeof(target), "pid %d", sleepers[i]);
		make_bank(i, target);
	}
}

static void end_sleepers(unsigned size)
{
	for (unsigned i = 0; i < size; i++) {
		kill(sleepers[i], SIGKILL);
		waitpid(sleepers[i], NULL, 0);
		usleep(PAUSE_US);
	}
}

static char cgroups[64];

static const char *cgroup_path(unsigned index)
{
	static char path[96];

	snprintf(path, sizeof(path), "%s/%u", cgroups, index);
	return path;
}

/* False without cgroup v2. */
static bool name_cgroups(void)
{
	FILE *mounts = popen("findmnt -n -f -t cgroup2 -o TARGET", "re");
	char root[32];
	const bool found = mounts && fscanf(mounts, "%31s", root) == 1;

	if (mounts)
		pclose(mounts);
	if (found)
		snprintf(cgroups, sizeof(cgroups), "%s/pmcfs-bench.%d", root, getpid());
	return found;
}

static void make_cgroup_banks(unsigned size)
{
	char target[128];

	if (mkdir(cgroups, 0755) != 0)
		err(1, "%s", cgroups);
	for (unsigned i = 0; i < size; i++) {
		snprintf(target, sizeof(target), "cgroup %s", cgroup_path(i));
		make_bank(i, target);
	}
}

static void make_cgroups(unsigned size)
{
	for (unsigned i = 0; i < size; i++) {
		if (mkdir(cgroup_path(i), 0755) != 0)
			err(1, "%s", cgroup_path(i));
		usleep(PAUSE_US);
	}
	/* It may not have heard of the last yet. */
	bench_read("stat");
}

static void remove_cgroups(unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		rmdir(cgroup_path(i));
	rmdir(cgroups);
}

static pthread_t threads[MANY];
static pthread_barrier_t the_end;

static void *linger(void *unused)
{
	pthread_barrier_wait(&the_end);
	return unused;
}

static void start_threads(unsigned size)
{
	pthread_barrier_init(&the_end, NULL, size + 1);
	for (unsigned i = 0; i < size; i++)
		if (pthread_create(&threads[i], NULL, linger, NULL) != 0)
			errx(1, "cannot start a thread");
}

static void end_threads(unsigned size)
{
	pthread_barrier_wait(&the_end);
	for (unsigned i = 0; i < size; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&the_end);
}

static void attach(unsigned size)
{
	(void)size;
	make_bank(0, "pid self");
}

static void detach(unsigned size)
{
	(void)size;
	remove_banks(1);
}

static double microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Each round has a daemon of its own, because memory that was freed stays resident. */
static void run_round(const struct load *load, unsigned size, double figures[][ROUNDS], int round)
{
	struct bench_mount *mount = bench_mount(NULL);
	clockid_t daemon_clock;

	clock_getcpuclockid(mount->daemon, &daemon_clock);
	make_cpu_banks(1);
	remove_banks(1);
	if (load->prepare)
		load->prepare(size);
	for (int step = BUILD; step < MEMORY; step++) {
		const clockid_t clock = step == FOLLOW ? daemon_clock : CLOCK_MONOTONIC;

		if (step == REMOVE)
			figures[MEMORY][round] = bench_process_status(mount->daemon, "RssAnon");

		const double start = microseconds(clock);

		if (load->step[step])
			load->step[step](size);
		figures[step][round] = microseconds(clock) - start;
	}
	if (load->finish)
		load->finish(size);
	bench_unmount(mount);
}

static void measure(const struct load *load)
{
	static const char *const names[FIGURES] = { "set up", "read stat", "follow each", "remove",
						    "heap" };
	double few[FIGURES][ROUNDS];
	double many[FIGURES][ROUNDS];
	char work[64];

	for (int round = 0; round < ROUNDS; round++) {
		run_round(load, FEW, few, round);
		run_round(load, MANY, many, round);
	}
	for (int figure = BUILD; figure < FIGURES; figure++) {
		if (figure < MEMORY && !load->step[figure])
			continue;
		snprintf(work, sizeof(work), "1,000 %s: %s", load->name, names[figure]);
		bench_pairs(work, many[figure], "100", few[figure], ROUNDS,
			    figure == MEMORY ? "kB" : "us",
			    figure == BUILD ? load->set_up_limit : GROWTH_LIMIT);
	}
}

/* For each event that starts on a CPU, the kernel restarts all the others there. */
static double measure_kernel_growth(void)
{
	unsigned sizes[] = { FEW, MANY };
	const double few = bench_time(
		(struct bench_job){ .run = open_raw_events, .context = &sizes[0] }, ROUNDS);
	const double many = bench_time(
		(struct bench_job){ .run = open_raw_events, .context = &sizes[1] }, ROUNDS);

	bench_ratio("1,000 pairs of events on CPU 0, no pmcfs", many, "100", few, "us",
		    BENCH_NO_TARGET);
	return many / few;
}

int main(void)
{
	if (geteuid() != 0)
		bench_skip("needs root");
	/* Left to the scheduler, placement would decide the ratios. */
	run_on((int)sysconf(_SC_NPROCESSORS_ONLN) - 1);

	const struct load loads[] = {
		{ "process banks",
		  start_sleepers,
		  { make_process_banks, read_stat, end_sleepers, remove_banks },
		  NULL,
		  GROWTH_LIMIT },
		{ "threads",
		  start_threads,
		  { attach, read_stat, NULL, detach },
		  end_threads,
		  GROWTH_LIMIT },
		{ "banks on CPU 0",
		  NULL,
		  { make_cpu_banks, read_stat, NULL, remove_banks },
		  NULL,
		  measure_kernel_growth() },
	};
	const struct load cgroup_load = { "cgroup banks",
					  NULL,
					  { make_cgroup_banks, read_stat, make_cgroups,
					    remove_banks },
					  remove_cgroups,
					  GROWTH_LIMIT };
	const bool has_cgroups = name_cgroups();

	for (size_t i = 0; i < ARRAY_LEN(loads); i++)
		measure(&loads[i]);
	if (has_cgroups)
		measure(&cgroup_load);
	else
		puts("cgroup banks skipped: needs cgroup v2");
	return bench_status();
}

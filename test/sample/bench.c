/* Compares the cost of sampling with perf record, and of reading with perf script. */
#include "test/support/bench.h"
#include "pmc/base/clock.h"
#include "pmc/base/syscall.h"
#include "test/sample/shell_number.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CALL "syscalls:sys_enter_sched_get_priority_min"
/* Prints the subject's milliseconds for 4 * $N calls, without the profiler's start-up. */
#define TIMED "bash -c 'TIMEFORMAT=%%3R; time $BUILD/test/sample/subject split $N' 2>&1 | tr -d ."
#define STAT(column) "awk 'NR == 1 { while ($++i != \"" column "\"); next } { print $i }' stat"

enum {
	PROFILERS = 4,
	ROUNDS = 12,
	SETTLE_US = 200000,
	READING_ROUNDS = 3,
	SAMPLES = 2000000,
	BUFFER_MB = 64,
	SPARE_MB = 64
};

static double sample_with_pmcfs(const char *options)
{
	return number_from("echo 'pid self; set " CALL "; period 1; %s; enable' >ctl && " TIMED,
			   options);
}

/* The time and the samples of one profiler, in each round. */
struct rounds {
	double ms[ROUNDS];
	double fewest, lost;
};

static void note_samples(struct rounds *rounds, double samples)
{
	rounds->fewest = samples < rounds->fewest ? samples : rounds->fewest;
}

static double run_with_pmcfs(struct rounds *rounds)
{
	const double ms = sample_with_pmcfs("nostack; buffer 64M");

	rounds->lost += number_from(STAT("lost"));
	note_samples(rounds, number_from(STAT("samples")));
	bench_write("ctl", "clear");
	return ms;
}

/* Removing the file keeps its write-back out of the next run. */
static double run_with_perf(struct rounds *rounds)
{
	const double ms =
		number_from("perf record -qN -m 8M -c 1 -e " CALL " -o $SCRATCH/data " TIMED);

	note_samples(rounds, number_from("perf report --stats -i $SCRATCH/data | "
					 "awk '$1 == \"SAMPLE\" && !seen++ { print $3 }'; "
					 "rm $SCRATCH/data"));
	return ms;
}

/* The floor: the kernel writes the smallest useful samples over and over, and nobody reads them. */
static double run_with_kernel(struct rounds *rounds)
{
	const size_t size = (size_t)getpagesize() + (256 << 10);
	const int cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = (uint64_t)number_from("perf stat -vv -e " CALL " true 2>&1 | "
						"awk '$1 == \"config\" { print $2; exit }'"),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.inherit = 1,
	};
	void *rings[cpus];

	(void)rounds;
	for (int cpu = 0; cpu < cpus; cpu++) {
		const int fd = perf_open(&attr, 0, cpu, -1, 0);

		if ((rings[cpu] = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
			err(1, "cannot sample on CPU %d", cpu);
		close(fd);
	}
	const double ms = number_from(TIMED);
	for (int cpu = 0; cpu < cpus; cpu++)
		munmap(rings[cpu], size);
	return ms;
}

static double run_alone(struct rounds *rounds)
{
	(void)rounds;
	return number_from(TIMED);
}

/* The order of the profilers varies, so that none always follows the same one. */
static void compare_recording(void)
{
	static double (*const run[PROFILERS])(struct rounds *) = { run_with_pmcfs, run_with_perf,
								   run_alone, run_with_kernel };
	struct rounds profilers[PROFILERS] = { { .fewest = SAMPLES }, { .fewest = SAMPLES } };
	struct rounds *ours = &profilers[0], *theirs = &profilers[1], *alone = &profilers[2];

	setenv("N", "500000", 1);
	for (size_t round = 0; round < ROUNDS; round++)
		for (size_t turn = 0; turn < PROFILERS; turn++) {
			const size_t which =
				(round + (round % 2 ? PROFILERS - turn : turn)) % PROFILERS;

			/* The kernel is still unregistering the last run's tracepoint. */
			usleep(SETTLE_US);
			profilers[which].ms[round] = run[which](&profilers[which]);
			if (profilers[which].ms[round] <= 0)
				errx(1, "the workload was not timed");
		}
	bench_at_least("samples kept of 2 million", ours->fewest, "", SAMPLES);
	bench_at_most("samples lost in all rounds", ours->lost, "", 0);
	bench_figure("samples that perf record kept", theirs->fewest, "");

	const double alone_ms = bench_median(alone->ms, ROUNDS);
	const double our_ms = bench_median(ours->ms, ROUNDS) - alone_ms;
	const double their_ms = bench_median(theirs->ms, ROUNDS) - alone_ms;
	const double floor_ms = bench_median(profilers[3].ms, ROUNDS) - alone_ms;
	bench_figure("2 million calls, not sampled", alone_ms, "ms");
	bench_ratio("overhead of the kernel alone", floor_ms, "perf record", their_ms, "ms",
		    BENCH_NO_TARGET);
	bench_ratio("overhead of sampling them", our_ms, "perf record", their_ms, "ms", 1.0);
	bench_ratio("the same", our_ms, "the kernel alone", floor_ms, "ms",
		    our_ms <= 0.8 * their_ms ? BENCH_NO_TARGET : 1.2);
}

static double milliseconds_of(void (*job)(void *), char *argument)
{
	const uint64_t start_ns = clock_now_ns();

	job(argument);
	return (double)(clock_now_ns() - start_ns) / NS_PER_MS;
}

/* Each round records anew, so that no profile comes from a cache. */
static void compare_reading(const char *work, const char *options, const char *perf_options)
{
	double ours[READING_ROUNDS], theirs[READING_ROUNDS];

	setenv("N", "250000", 1);
	number_from("perf record -qN -m 8M -c 1 %s -e " CALL " -o $SCRATCH/data " TIMED,
		    perf_options);
	for (size_t i = 0; i < READING_ROUNDS; i++) {
		sample_with_pmcfs(options);
		ours[i] = milliseconds_of(bench_shell, "cat profile >/dev/null");
		theirs[i] = milliseconds_of(
			bench_shell,
			"perf script --no-inline -F comm,ip,sym -i $SCRATCH/data >/dev/null");
		bench_write("ctl", "clear");
	}
	bench_ratio(work, bench_median(ours, READING_ROUNDS), "perf script",
		    bench_median(theirs, READING_ROUNDS), "ms", 1.0);
}

/* `run` is a command that causes samples in proportion to $N. The bank stays enabled. */
static void compare_rereading(const char *work, const char *options, const char *run)
{
	double first[READING_ROUNDS], again[READING_ROUNDS];

	for (size_t i = 0; i < READING_ROUNDS; i++) {
		bench_write("ctl", "pid %d; set " CALL "; period 1; buffer 128M; %s; enable",
			    getpid(), options);
		number_from("N=100; %s; echo 0", run);
		first[i] = milliseconds_of(bench_read, "profile");
		number_from("N=1; %s; echo 0", run);
		again[i] = milliseconds_of(bench_read, "profile");
		bench_write("ctl", "clear");
	}
	bench_ratio(work, bench_median(again, READING_ROUNDS), "its first read",
		    bench_median(first, READING_ROUNDS), "ms", 0.2);
}

/* One CPU's buffer is filled, and every file read. */
static void measure_memory(void)
{
	struct bench_mount *mount = bench_mount(NULL);

	bench_write("core0000/ctl", "buffer %dM", BUFFER_MB);
	bench_write("core0000/ctr00ctl", "set " CALL "; period 1; stack; enable");
	bench_shell("taskset -c 0 $BUILD/test/sample/subject split 400000");
	bench_write("core0000/ctr00ctl", "disable");
	bench_at_least("samples that a full buffer refused",
		       number_from("cd core0000; " STAT("lost")), "", 1);
	bench_shell("cd core0000; cat trace profile flame.svg perf.data >/dev/null");
	bench_at_most("peak memory beyond a full buffer",
		      bench_process_status(mount->daemon, "VmHWM") / 1024 - BUFFER_MB, "MB",
		      SPARE_MB);
	bench_unmount(mount);
}

int main(void)
{
	struct bench_mount *mount = bench_mount_beside_perf();

	if (mkdir("bank/b", 0755) < 0 || chdir("bank/b") < 0)
		err(1, "bank/b");
	compare_recording();
	compare_reading("profile of a million samples", "nostack; buffer 64M", "");
	compare_reading("profile of a million stacks", "stack; buffer 128M", "-g");
	compare_rereading("live profile after 1% more samples", "stack",
			  "$BUILD/test/sample/subject -d 8 branch $((N * 2000))");
	bench_unmount(mount);
	measure_memory();
	return bench_status();
}

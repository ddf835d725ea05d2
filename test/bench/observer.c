/* The observer effect: what reading one of CPU 0's counts adds to that CPU's events. */
#include "pmc/base/array.h"
#include "test/bench/counter.h"
#include "test/support/bench.h"

#include <fcntl.h>
#include <stdio.h>

enum {
	ROUNDS = 21,
	CALLS = 50,
};

static const struct effect {
	const char *name;
	uint32_t type;
	uint64_t config;
} effects[] = {
	{ "context switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
};

static void open_read_close(void *unused)
{
	int fd = bench_open("core0000/ctr00", O_RDONLY);

	(void)unused;
	poll_file(&fd);
	close(fd);
}

static void report(const char *effect, int counter, struct bench_job job)
{
	double added[ROUNDS];
	char work[80];

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t before = counter_read(counter);

		for (int call = 0; call < CALLS; call++)
			job.run(job.context);
		added[round] = (double)(counter_read(counter) - before) / CALLS;
	}
	snprintf(work, sizeof(work), "%s for each %s", effect, job.name);
	bench_figure(work, bench_median(added, ROUNDS), "");
}

static void measure(int reader_cpu, int daemon_cpu)
{
	printf("CPU 0, with the reader on CPU %d and the daemon on CPU %d\n", reader_cpu,
	       daemon_cpu);
	run_on(daemon_cpu);

	struct bench_mount *mount = bench_mount(NULL);
	int count = bench_open("core0000/ctr00", O_RDONLY);

	run_on(reader_cpu);
	bench_write("core0000/ctr00ctl", "enable\n");
	for (const struct effect *effect = effects; effect < effects + ARRAY_LEN(effects);
	     effect++) {
		int counter = counter_open(effect->type, effect->config);

		if (counter < 0) {
			printf("%s: this machine cannot count them\n", effect->name);
			continue;
		}
		report(effect->name, counter,
		       (struct bench_job){ .name = "pread", .run = poll_file, .context = &count });
		report(effect->name, counter,
		       (struct bench_job){ .name = "open + read + close", .run = open_read_close });
		close(counter);
	}
	close(count);
	bench_unmount(mount);
}

int main(void)
{
	measure(0, 0);
	if (sysconf(_SC_NPROCESSORS_ONLN) > 1) {
		measure(0, 1);
		measure(1, 0);
		measure(1, 1);
	}
	return bench_status();
}

/* shell FLOOR: what a script pays for pmcfs, perf and the minimal server FLOOR; see shell.bash. */
#include "pmc/base/array.h"
#include "test/support/bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define FOUR_EVENTS "cpu-clock,context-switches,cpu-migrations,page-faults"

enum {
	ROUNDS = 21
};

static double time_job(const char *job)
{
	char command[256];
	double microseconds;

	snprintf(command, sizeof(command), "\"$SOURCE/test/bench/shell.bash\" %s", job);

	FILE *output = popen(command, "re");

	if (!output || fscanf(output, "%lf", &microseconds) != 1 || pclose(output) != 0)
		errx(1, "%s failed", job);
	return microseconds;
}

static void compare(const char *work, const char *job, const char *against, const char *perf_job,
		    double at_most)
{
	double ours[ROUNDS];
	double perfs[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		ours[round] = time_job(job);
		perfs[round] = time_job(perf_job);
	}
	bench_ratio(work, bench_median(ours, ROUNDS), against, bench_median(perfs, ROUNDS), "us",
		    at_most);
}

/* `perf_options` ask perf for the events and the CPUs that are behind `ctl`. */
static void compare_switches(const char *title, const char *ctl, const char *perf_options)
{
	static const struct {
		const char *work, *job;
		double at_most;
	} ways[] = {
		{ "  the ctl as standard output", "plain_switch", 0.5 },
		{ "  kept open, with >&3", "write_switch", 0.5 },
		{ "  opened each time", "open_switch", BENCH_NO_TARGET },
	};
	char job[128], perf_job[128];

	printf("enable + disable %s\n", title);
	snprintf(perf_job, sizeof(perf_job), "perf_switch %s", perf_options);
	for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
		snprintf(job, sizeof(job), "%s %s", ways[i].job, ctl);
		compare(ways[i].work, job, "perf stat --control", perf_job, ways[i].at_most);
	}
}

/* What FUSE itself costs. */
static void compare_floor(const char *floor_program)
{
	static const char perf_job[] = "perf_switch -C 0 -e page-faults";

	bench_serve(floor_program, NULL);
	compare("two reads through a minimal FUSE server", "read_around ctr00", "perf stat",
		"perf_around", BENCH_NO_TARGET);
	puts("enable + disable one event on one CPU, through a minimal FUSE server");
	compare("  the file as standard output", "plain_switch ctr00", "perf stat --control",
		perf_job, BENCH_NO_TARGET);
	compare("  kept open, with >&3", "write_switch ctr00", "perf stat --control", perf_job,
		BENCH_NO_TARGET);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: shell FLOOR");
	if (system("command -v perf >/dev/null") != 0)
		bench_skip("needs perf");
	bench_mount(NULL);
	bench_write("core0000/ctl", "set page-faults,page-faults\nctr00 enable\n");
	compare("two reads around a region", "read_around core0000/ctr00", "perf stat",
		"perf_around", 0.01);
	bench_write("core0000/ctl", "disable\n");
	bench_write("all/ctl", "set " FOUR_EVENTS "\n");
	compare_switches("four events on every CPU", "all/ctl", "-a -e " FOUR_EVENTS);
	compare_switches("one event on one CPU", "core0000/ctr01ctl", "-C 0 -e page-faults");
	compare_floor(argv[1]);
	return bench_status();
}

/* What a shell script pays for pmcfs, and for perf. The jobs are in shell.bash. */
#include "test/support/bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	ROUNDS = 21
};

static double time_job(const char *job)
{
	char command[128];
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

int main(void)
{
	if (system("command -v perf >/dev/null") != 0)
		bench_skip("needs perf");
	bench_mount(NULL);
	bench_write("core0000/ctl", "set page-faults,page-faults\nctr00 enable\n");
	compare("two reads around a region", "read_around", "perf stat", "perf_around", 0.01);
	compare("enable + disable, the file kept open", "write_switch", "perf stat --control",
		"perf_switch", 0.5);
	compare("enable + disable, as standard output", "plain_switch", "perf stat --control",
		"perf_switch", BENCH_NO_TARGET);
	compare("enable + disable, opening it each time", "open_switch", "perf stat --control",
		"perf_switch", BENCH_NO_TARGET);
	return bench_status();
}

/* shell FLOOR: what a script pays for pmcfs, the minimal server FLOOR and perf; see shell.bash. */
#include "test/bench/counter.h"
#include "test/support/bench.h"

#include <stdio.h>
#include <stdlib.h>

#define FOUR_EVENTS "cpu-clock,context-switches,cpu-migrations,page-faults"
#define TARGET 1.2

enum {
	ROUNDS = 101,
	PERF_ROUNDS = 11,
};

/* One run of shell.bash. */
struct script {
	const struct bench_mount *mount;
	const char *job, *arguments;
};

static double time_script(const struct script *script)
{
	char command[256];
	double microseconds;

	snprintf(command, sizeof(command), "exec \"$SOURCE/test/bench/shell.bash\" %s %s",
		 script->job, script->arguments);

	FILE *output = chdir(script->mount->path) == 0 ? popen(command, "re") : NULL;

	if (!output || fscanf(output, "%lf", &microseconds) != 1 || pclose(output) != 0)
		errx(1, "%s failed", script->job);
	return microseconds;
}

static void compare(const char *work, struct script ours, const char *against, struct script theirs,
		    double at_most)
{
	const unsigned rounds = at_most == BENCH_NO_TARGET ? PERF_ROUNDS : ROUNDS;
	double our_times[ROUNDS], their_times[ROUNDS];

	for (unsigned round = 0; round < rounds; round++) {
		our_times[round] = time_script(&ours);
		their_times[round] = time_script(&theirs);
	}
	bench_pairs(work, our_times, against, their_times, rounds, "us", at_most);
}

static void compare_regions(const struct bench_mount *pmcfs, const struct bench_mount *floor)
{
	const struct script region = { pmcfs, "read_four", "core0000/counts" };

	if (chdir(pmcfs->path) < 0)
		err(1, "%s", pmcfs->path);
	bench_write("ctl", "core0000 set " FOUR_EVENTS "; enable\n");
	compare("a region with four events, through counts", region,
		"one event through a minimal server", (struct script){ floor, "read_one", "ctr00" },
		TARGET);
	compare("  the same", region, "perf stat",
		(struct script){ floor, "perf_around", "-C 0 -e " FOUR_EVENTS }, BENCH_NO_TARGET);
}

static void compare_switch(const char *work, const char *job, const struct bench_mount *pmcfs,
			   const char *against, const struct bench_mount *floor)
{
	compare(work, (struct script){ pmcfs, job, "bank/one/ctl" }, against,
		(struct script){ floor, job, "ctr00" }, TARGET);
	compare("  with four events on every CPU", (struct script){ pmcfs, job, "all/ctl" },
		"perf stat --control",
		(struct script){ floor, "perf_switch", "-a -e " FOUR_EVENTS }, BENCH_NO_TARGET);
}

/* Left to the scheduler, placement would decide the ratio. The counters are always CPU 0's. */
static void measure(const char *floor_program, int server_cpu)
{
	printf("bash on CPU 0, servers on CPU %d\n", server_cpu);
	run_on(server_cpu);

	struct bench_mount *floor = bench_serve(floor_program, NULL);
	struct bench_mount *flushed = bench_serve(floor_program, "flush");
	struct bench_mount *inodes = bench_serve(floor_program, "inodes");
	struct bench_mount *pmcfs = bench_mount(NULL);

	run_on(0);
	bench_write("ctl", "bank/one mkdir; cpus 0; set page-faults\nall set " FOUR_EVENTS "\n");
	compare_switch("enable + disable, the ctl as standard output", "plain_switch", pmcfs,
		       "a minimal server", flushed);
	compare_switch("enable + disable, kept open, with >&3", "write_switch", pmcfs,
		       "a minimal server", flushed);
	/* Its two more requests at each open keep any server from this target against `flushed`. */
	compare_switch("enable + disable, opened each time", "open_switch", pmcfs,
		       "a server with an inode for each writer", inodes);
	compare("  that server", (struct script){ inodes, "open_switch", "ctr00" }, "a minimal one",
		(struct script){ flushed, "open_switch", "ctr00" }, BENCH_NO_TARGET);
	compare_regions(pmcfs, floor);
	bench_unmount(pmcfs);
	bench_unmount(inodes);
	bench_unmount(flushed);
	bench_unmount(floor);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: shell FLOOR");
	if (system("command -v perf >/dev/null") != 0)
		bench_skip("needs perf");
	measure(argv[1], 0);
	if (sysconf(_SC_NPROCESSORS_ONLN) > 1)
		measure(argv[1], 1);
	return bench_status();
}

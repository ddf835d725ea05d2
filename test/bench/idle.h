#pragma once

/* The targets for a daemon that has nothing to do. */

#include "test/support/bench.h"

#include <err.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	/* Long enough for the daemon's spare threads to end. */
	SETTLE_SECONDS = 3,
	IDLE_SECONDS = 10,
};

/* How often the daemon's threads have gone to sleep, which each does once for a wake-up. */
static inline double count_sleeps(pid_t daemon)
{
	char pattern[64];
	glob_t tasks;
	double total = 0;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", daemon);
	if (glob(pattern, 0, NULL, &tasks) != 0)
		errx(1, "the daemon is gone");
	for (size_t i = 0; i < tasks.gl_pathc; i++)
		total += bench_process_status(atoi(strrchr(tasks.gl_pathv[i], '/') + 1),
					      "voluntary_ctxt_switches");
	globfree(&tasks);
	return total;
}

static inline void check_idle(pid_t daemon, const char *memory, bool counts_wakeups)
{
	sleep(SETTLE_SECONDS);
	bench_at_most(memory, bench_process_status(daemon, "VmRSS") / 1024, "MB", 8);
	if (!counts_wakeups)
		return;

	const double before = count_sleeps(daemon);

	sleep(IDLE_SECONDS);

	const double after = count_sleeps(daemon);

	/* The sum falls when a thread ends, which is a wake-up too. */
	bench_at_most("  wake-ups in 10 idle seconds", after < before ? 1 : after - before, "", 0);
}

#pragma once

/*
 * A place is where a counter counts: one PMU on one CPU, or one task with those that it starts.
 * A task has several cells on a hybrid CPU and when it is sampled, which run one at a time.
 */

#include "pmc/perf/perf_fd.h"

struct subcounter {
	int cpu; /* -1 for a task */
	const struct event_part *part;
	size_t next_on_cpu;  /* 1 more than the index of another part's place there, or 0 */
	struct perf_fd *fds; /* none while the CPU or cgroup is away */
	size_t fd_count;
	/*
	 * A task's child loses a pinned counter without a sign, but that its running time falls
	 * behind this cell's.
	 */
	struct perf_fd clock;
	bool has_clock;
	uint64_t missed_ns, missed_at_start_ns; /* by which the clock is ahead, beyond any skew */
	uint64_t clock_at_start_ns, running_at_start_ns;
	struct totals closed; /* of the cells that were here before */
	struct totals totals;
	struct estimate estimate;
};

int subcounter_add_fd(struct subcounter *subcounter, const struct fd_config *fd_config,
		      const struct event_part *part, const struct open_args *args,
		      struct error *err);
int subcounter_add_clock(struct subcounter *subcounter, const struct fd_config *fd_config,
			 const struct open_args *args, struct error *err);
void subcounter_start(struct subcounter *subcounter, bool at_exec);
/* Once the cells run, notes where they and the clock stand. */
void subcounter_note_start(struct subcounter *subcounter);
void subcounter_stop(struct subcounter *subcounter);
/* Updates the totals and the estimate. False means that an exclusive counter has been lost. */
bool subcounter_read(struct subcounter *subcounter);
/* Keeps the totals, and can take new cells. */
void subcounter_close(struct subcounter *subcounter, const struct fd_config *fd_config);
/* The same, for when the totals are no longer wanted. */
void subcounter_release(struct subcounter *subcounter, const struct fd_config *fd_config);

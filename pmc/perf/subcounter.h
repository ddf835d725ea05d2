#pragma once

/*
 * A place is where a counter counts: one PMU on one CPU, or one task with those that it starts.
 * A task has several cells on a hybrid CPU and when it is sampled, which run one at a time.
 */

#include "pmc/perf/perf_fd.h"

struct place {
	int cpu; /* -1 for a task */
	const struct event_part *part;
	size_t next_on_cpu; /* 1 more than the index of another part's place there, or 0 */
	struct cell *cells; /* none while the CPU or cgroup is away */
	size_t cell_count;
	/*
	 * A task's child loses a pinned counter without a sign, but that its running time falls
	 * behind this cell's.
	 */
	struct cell clock;
	bool has_clock;
	uint64_t clock_at_start_ns, running_at_start_ns;
	struct totals closed; /* of the cells that were here before */
	struct totals totals;
	struct estimate estimate;
};

int place_add_cell(struct place *place, const struct recipe *recipe, const struct event_part *part,
		   const struct spot *spot, struct error *err);
int place_add_clock(struct place *place, struct groups *groups, const struct spot *spot,
		    struct error *err);
void place_start(struct place *place);
/* Once the cells run, notes where they and the clock stand. */
void place_note_start(struct place *place);
void place_stop(struct place *place);
/* Updates the totals and the estimate. False means that an exclusive counter has been lost. */
bool place_read(struct place *place);
/* Keeps the totals, and can take new cells. */
void place_close(struct place *place, const struct recipe *recipe);
/* The same, for when the totals are no longer wanted. */
void place_release(struct place *place, const struct recipe *recipe);

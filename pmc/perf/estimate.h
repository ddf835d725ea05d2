#pragma once

/* Turns the kernel's totals for a multiplexed event into an estimate that never falls. */

#include <stdbool.h>
#include <stdint.h>

/* As perf_event's read gives them. */
struct totals {
	uint64_t value, enabled_ns, running_ns;
};

/*
 * Time is cut into spans, each scaled by its own coverage, so that a change in coverage does not
 * rewrite the distant past. All zeroes is a start.
 */
struct estimate {
	struct totals span_start, latest;
	uint64_t before_span;
	uint64_t progress_ns; /* the enabled time at which the event was last seen to run */
	uint64_t count;
};

void estimate_update(struct estimate *estimate, const struct totals *totals);
/* The event has stopped, so what comes next says nothing about what came before. */
void estimate_end_span(struct estimate *estimate);
/* Whether the event has waited so long for a counter that the estimate means nothing. */
bool estimate_is_stale(const struct estimate *estimate);

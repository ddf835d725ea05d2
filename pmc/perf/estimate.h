#pragma once

/* Turns the kernel's totals for a multiplexed event into an estimate that never falls. */

#include <stdbool.h>
#include <stdint.h>

/* PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING */
struct totals {
	uint64_t value, enabled_ns, running_ns;
};

/*
 * Each span of time is scaled by its own time_enabled / time_running, so that a change in
 * multiplexing does not rescale old counts. All zeroes is the initial state.
 */
struct estimate {
	struct totals span_start, latest;
	uint64_t before_span;
	uint64_t progress_ns; /* the enabled time at which the event was last seen to run */
	uint64_t count;
};

void estimate_update(struct estimate *estimate, const struct totals *totals);
/* Call when the event stops, so that later multiplexing does not rescale what was counted. */
void estimate_end_span(struct estimate *estimate);
/* Whether the event has gone unscheduled for a whole span, so that the estimate is void. */
bool estimate_is_stale(const struct estimate *estimate);

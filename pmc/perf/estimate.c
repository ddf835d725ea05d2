#include "pmc/perf/estimate.h"

#include "pmc/base/clock.h"

/* Hundreds of perf_event_mux_interval_ms. */
#define SPAN_NS NS_PER_S

void estimate_update(struct estimate *estimate, const struct totals *totals)
{
	const struct totals *start = &estimate->span_start;
	const uint64_t running = totals->running_ns - start->running_ns;
	const uint64_t enabled = totals->enabled_ns - start->enabled_ns;
	unsigned __int128 scaled = totals->value - start->value;

	if (totals->running_ns > estimate->latest.running_ns)
		estimate->progress_ns = totals->enabled_ns;
	estimate->latest = *totals;
	if (running > 0 && enabled > running)
		scaled = scaled * enabled / running;
	if (estimate->before_span + (uint64_t)scaled > estimate->count)
		estimate->count = estimate->before_span + (uint64_t)scaled;
	if (running >= SPAN_NS) {
		/* Not `count`, so that the next span makes up for an overshoot in this one. */
		estimate->before_span += (uint64_t)scaled;
		estimate->span_start = *totals;
	}
}

void estimate_end_span(struct estimate *estimate)
{
	estimate->before_span = estimate->count;
	estimate->span_start = estimate->latest;
	estimate->progress_ns = estimate->latest.enabled_ns;
}

bool estimate_is_stale(const struct estimate *estimate)
{
	return estimate->latest.enabled_ns - estimate->progress_ns > SPAN_NS;
}

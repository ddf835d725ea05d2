#include "gpu/backend/window.h"

#include "pmc/base/clock.h"

/* NVIDIA's counters are refreshed every 100 ms. */
static const uint64_t shortest_window_ns = 110 * NS_PER_MS;
static const uint64_t longest_window_ns = 5 * NS_PER_S;

int window_advance(const struct rate_window *window,
		   int (*sample)(struct meter_handle *handle, struct error *err),
		   struct meter_handle *handle, struct error *err)
{
	const uint64_t age_ns = clock_now_ns() - window->start_ns;

	if (window->has_mean && age_ns < shortest_window_ns)
		return 0;
	if ((!window->start_ns || age_ns > longest_window_ns) && sample(handle, err) < 0)
		return -1;
	const struct timespec end = clock_timespec(window->start_ns + shortest_window_ns);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
	return sample(handle, err) < 0 ? -1 : 1;
}

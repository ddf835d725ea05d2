#include "gpu/backend/window.h"

#include "pmc/base/clock.h"

/* NVIDIA's counters are refreshed every 100 ms. */
static const uint64_t shortest_window_ns = 110 * NS_PER_MS;

bool window_is_fresh(const struct rate_window *window)
{
	return window->has_mean && clock_now_ns() - window->start_ns < shortest_window_ns;
}

int window_advance(const struct rate_window *window, uint64_t longest_ns,
		   int (*sample)(struct meter_handle *handle, struct error *err),
		   struct meter_handle *handle, struct error *err)
{
	const uint64_t age_ns = clock_now_ns() - window->start_ns;

	if (window_is_fresh(window))
		return 0;
	if ((!window->start_ns || age_ns > longest_ns) && sample(handle, err) < 0)
		return -1;
	const struct timespec end = clock_timespec(window->start_ns + shortest_window_ns);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
	return sample(handle, err) < 0 ? -1 : 1;
}

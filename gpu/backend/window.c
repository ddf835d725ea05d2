#include "gpu/backend/window.h"

#include "pmc/base/clock.h"

/* NVIDIA's counters are refreshed every 100 ms. */
static const uint64_t shortest_window_ns = 110 * NS_PER_MS;
static const uint64_t longest_window_ns = 5 * NS_PER_S;

bool window_is_fresh(const struct rate_window *window)
{
	return window->has_mean && clock_now_ns() - window->start_ns < shortest_window_ns;
}

bool window_is_stale(const struct rate_window *window)
{
	return !window->start_ns || clock_now_ns() - window->start_ns > longest_window_ns;
}

void window_wait(const struct rate_window *window)
{
	const struct timespec end = clock_timespec(window->start_ns + shortest_window_ns);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}

#include "gpu/meter.h"

#include "pmc/base/clock.h"

#include <stdlib.h>

/* NVIDIA's counters are refreshed every 100 ms. */
static const uint64_t shortest_window_ns = 110 * NS_PER_MS;
static const uint64_t longest_window_ns = 5 * NS_PER_S;

int tap_attach(struct tap *tap, struct error *err)
{
	const struct meter_ops *ops = tap->meter->ops;

	if (tap->state || !ops->attach)
		return 0;
	tap->state = calloc(1, ops->state_size);
	if (!tap->state)
		return fail_memory(err);
	if (ops->attach(tap, err) == 0)
		return 0;
	tap_detach(tap);
	return -1;
}

void tap_detach(struct tap *tap)
{
	if (tap->state && tap->meter->ops->detach)
		tap->meter->ops->detach(tap);
	free(tap->state);
	tap->state = NULL;
}

bool window_is_fresh(const struct window *window)
{
	return window->has_mean && clock_now_ns() - window->start_ns < shortest_window_ns;
}

bool window_is_stale(const struct window *window)
{
	return !window->start_ns || clock_now_ns() - window->start_ns > longest_window_ns;
}

void window_wait(const struct window *window)
{
	const struct timespec end = clock_timespec(window->start_ns + shortest_window_ns);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}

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

static int take_energy_sample(struct meter_handle *handle, struct error *err)
{
	struct energy_rate *rate = handle->state;

	rate->previous_ns = rate->window.start_ns;
	rate->previous_microjoules = rate->microjoules;
	rate->window.start_ns = clock_now_ns();
	return rate->read_microjoules(handle, &rate->microjoules, err);
}

int energy_rate_start(struct meter_handle *handle,
		      int (*read_microjoules)(struct meter_handle *handle, uint64_t *value,
					      struct error *err),
		      struct error *err)
{
	((struct energy_rate *)handle->state)->read_microjoules = read_microjoules;
	return take_energy_sample(handle, err);
}

/* A window longer than WRAP_POLL_NS could hide a wrap. */
int energy_rate_sample(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct energy_rate *rate = handle->state;
	const int advanced =
		window_advance(&rate->window, WRAP_POLL_NS, take_energy_sample, handle, err);

	if (advanced < 0)
		return -1;
	if (advanced) {
		const double watts = (double)(rate->microjoules - rate->previous_microjoules) *
				     1e3 / (double)(rate->window.start_ns - rate->previous_ns);

		if (rate->microjoules < rate->previous_microjoules || watts > 1e9)
			return fail(err, ENODATA, "the card's energy count was reset; read again");
		rate->microwatts = (uint64_t)(watts * 1e6);
		rate->window.has_mean = true;
	}
	*value = rate->microwatts;
	return 0;
}

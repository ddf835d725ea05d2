#pragma once

/* Timing for a gauge that is the mean between two samples of a counter. */

#include "gpu/card/meter.h"

struct rate_window {
	uint64_t start_ns; /* of the latest sample; 0 if there is none */
	bool has_mean;	   /* set by the backend, once it has computed a mean from two samples */
};

/* Whether the last mean is so recent that a new one would be noise. */
bool window_is_fresh(const struct rate_window *window);
/*
 * Returns 0 if the window is fresh. Otherwise it calls `sample` once or twice, so that the last two
 * samples are 110 ms to `longest_ns` apart, and returns 1. `sample` must set `start_ns`.
 */
int window_advance(const struct rate_window *window, uint64_t longest_ns,
		   int (*sample)(struct meter_handle *handle, struct error *err),
		   struct meter_handle *handle, struct error *err);

/* Power from Intel's energy counts. The state of such a meter starts with this. */
struct energy_rate {
	int (*read_microjoules)(struct meter_handle *handle, uint64_t *value, struct error *err);
	struct rate_window window;
	uint64_t previous_ns, previous_microjoules, microjoules, microwatts;
};

int energy_rate_start(struct meter_handle *handle,
		      int (*read_microjoules)(struct meter_handle *handle, uint64_t *value,
					      struct error *err),
		      struct error *err);
int energy_rate_sample(struct meter_handle *handle, uint64_t *value, struct error *err);

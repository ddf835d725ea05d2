#pragma once

/* Timing for a gauge that is the mean between two samples of a counter. */

#include "gpu/card/meter.h"

struct rate_window {
	uint64_t start_ns; /* of the latest sample; 0 if there is none */
	bool has_mean;	   /* set by the backend, once it has computed a mean from two samples */
};

/*
 * Returns 0 if the last mean is so recent that a new one would be noise. Otherwise it calls
 * `sample` once or twice, so that the last two samples are 110 ms to 5 s apart, and returns 1.
 * `sample` must set `start_ns`.
 */
int window_advance(const struct rate_window *window,
		   int (*sample)(struct meter_handle *handle, struct error *err),
		   struct meter_handle *handle, struct error *err);

#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A gauge that is a mean between two samples. */
struct rate_window {
	uint64_t start_ns; /* of the first sample; 0 if there is none */
	bool has_mean;
};

/* Whether the last mean is so young that a new one would be noise. */
bool window_is_fresh(const struct rate_window *window);
/* Whether the first sample is too old for a mean from there to be a present value. */
bool window_is_stale(const struct rate_window *window);
/* Sleeps until the second sample may be taken. */
void window_wait(const struct rate_window *window);

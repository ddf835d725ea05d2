#pragma once

/* The GPUs' mount options. Each string is NULL or an absolute path that outlives the GPUs. */

#include <stdbool.h>

struct gpu_options {
	bool mmio;
	const char *nvml;
	const char *oa_metrics;
	const char *oa_replay;
};

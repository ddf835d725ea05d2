#pragma once

#include <stdbool.h>

/* From the mount options. The strings may be NULL, are absolute paths, and outlive the GPUs. */
struct gpu_options {
	bool mmio;
	const char *nvml;
	const char *oa_metrics;
	const char *oa_replay;
};

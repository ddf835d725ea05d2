#pragma once

/* The Intel GPUs that have an OA unit, by PCI id. */

/* Report layouts, numbered as in enum drm_i915_oa_format. */
enum oa_format {
	OA_FORMAT_HASWELL = 5,
	OA_FORMAT_BROADWELL = 10,
	OA_FORMAT_ALCHEMIST = 12,
};

struct oa_chip {
	const char *name; /* its metrics are in oa-NAME.xml */
	unsigned generation;
	enum oa_format format;
	unsigned threads_per_eu;
	const char *devices; /* PCI ids */
};

/* NULL if Intel publishes no metrics for the device, or its reports have another layout. */
const struct oa_chip *oa_chip_find(unsigned device);

#pragma once

/* The properties of one GPU that equations refer to, from its driver or from a recording. */

#include "gpu/oa/chip.h"
#include "pmc/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct oa_device {
	const struct oa_chip *chip;
	unsigned id, revision;
	uint64_t timestamp_hz, min_hz, max_hz;
	uint64_t slices, subslices; /* masks of those that are enabled */
	unsigned max_subslices;	    /* in a slice */
	unsigned eu_count;
};

/* Sets the masks and counts from a struct drm_i915_query_topology_info. Set `chip` first. */
int oa_device_set_topology(struct oa_device *device, const uint8_t *topology, size_t size,
			   struct error *err);
/* Looks up an equation's $NAME among the device's properties. */
bool oa_device_variable(const struct oa_device *device, const char *name, uint64_t *value);

uint64_t oa_device_ticks(const struct oa_device *device, uint64_t ns);
uint64_t oa_device_ns(const struct oa_device *device, uint64_t ticks);

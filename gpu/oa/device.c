#include "gpu/oa/device.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"

#include <string.h>

enum {
	MASK_BITS = 64,
	MAX_EUS_PER_SUBSLICE = 64,
	XE_CORES_PER_SLICE = 4,
};

/* struct drm_i915_query_topology_info. Bitmaps of the slices, subslices and EUs follow it. */
struct topology_header {
	uint16_t flags, max_slices, max_subslices, max_eus;
	uint16_t subslice_offset, subslice_stride, eu_offset, eu_stride;
};

struct bitmaps {
	const uint8_t *bytes;
	size_t size;
	bool overrun;
};

static bool bitmap_has(struct bitmaps *bitmaps, size_t offset, size_t bit)
{
	if (offset + bit / 8 >= bitmaps->size) {
		bitmaps->overrun = true;
		return false;
	}
	return bitmaps->bytes[offset + bit / 8] >> bit % 8 & 1;
}

static uint64_t mask_bit(uint64_t bit)
{
	return bit < MASK_BITS ? UINT64_C(1) << bit : 0;
}

static unsigned mask_count(uint64_t mask)
{
	return (unsigned)__builtin_popcountll(mask);
}

/* How many bits Intel's equations expect each slice to take in the subslice mask. */
static unsigned slice_width(const struct oa_chip *chip)
{
	return chip->generation >= 11 ? 8 : 3;
}

static void add_slice(struct oa_device *device, const struct topology_header *header,
		      struct bitmaps *bitmaps, size_t slice)
{
	const size_t subslices = header->subslice_offset + slice * header->subslice_stride;

	device->slices |= mask_bit(slice);
	for (size_t i = 0; i < header->max_subslices; i++) {
		const size_t eus =
			header->eu_offset + (slice * header->max_subslices + i) * header->eu_stride;

		if (!bitmap_has(bitmaps, subslices, i))
			continue;
		device->subslices |= mask_bit(slice * slice_width(device->chip) + i);
		for (size_t eu = 0; eu < header->max_eus; eu++)
			device->eu_count += bitmap_has(bitmaps, eus, eu);
	}
}

int oa_device_set_topology(struct oa_device *device, const uint8_t *topology, size_t size,
			   struct error *err)
{
	struct topology_header header;

	if (size < sizeof(header))
		return fail(err, EINVAL, "the GPU's topology is cut short");
	memcpy(&header, topology, sizeof(header));
	if (header.max_slices > MASK_BITS || header.max_subslices > MASK_BITS ||
	    header.max_eus > MAX_EUS_PER_SUBSLICE)
		return fail(err, EINVAL, "the GPU's topology is larger than any known GPU's");
	struct bitmaps bitmaps =
		(struct bitmaps){ topology + sizeof(header), size - sizeof(header), false };
	device->slices = device->subslices = 0;
	device->eu_count = 0;
	device->max_subslices = header.max_subslices;
	for (size_t slice = 0; slice < header.max_slices; slice++)
		if (bitmap_has(&bitmaps, 0, slice))
			add_slice(device, &header, &bitmaps, slice);
	if (bitmaps.overrun)
		return fail(err, EINVAL, "the GPU's topology is cut short");
	if (!device->eu_count)
		return fail(err, EINVAL, "the GPU's topology has no execution units");
	return 0;
}

/*
 * Variables such as GtSlice2, GtSlice2XeCore0 and GtSlice2DualSubslice0. From Alchemist on, the
 * kernel reports one slice with every core, so split it into slices of four cores, as Mesa does.
 */
static bool part_variable(const struct oa_device *device, const char *name, uint64_t *value)
{
	const bool flat = device->chip->format == OA_FORMAT_ALCHEMIST;
	const unsigned width = flat ? XE_CORES_PER_SLICE : slice_width(device->chip);
	uint64_t slice, core, cores = 0;
	const char *rest = number_scan_after(name, "GtSlice", &slice);

	if (!rest)
		return false;
	if (slice < MASK_BITS / width)
		cores = device->subslices >> slice * width & (mask_bit(width) - 1);
	if (!*rest) {
		*value = cores != 0;
		return true;
	}
	const char *end = number_scan_after(rest, "XeCore", &core);
	if (!end)
		end = number_scan_after(rest, "DualSubslice", &core);
	if (!end || *end)
		return false;
	*value = (cores & mask_bit(core)) != 0;
	return true;
}

bool oa_device_variable(const struct oa_device *device, const char *name, uint64_t *value)
{
	const uint64_t first_half = mask_bit(device->max_subslices / 2) - 1;
	const struct {
		uint64_t value;
		const char *names[4];
	} variables[] = {
		{ device->eu_count, { "EuCoresTotalCount", "VectorEngineTotalCount" } },
		{ mask_count(device->slices), { "EuSlicesTotalCount", "SliceTotalCount" } },
		{ mask_count(device->subslices),
		  { "EuSubslicesTotalCount", "EuDualSubslicesTotalCount", "XeCoreTotalCount",
		    "VectorEnginePerXeCoreCount" } },
		{ mask_count(device->subslices & first_half), { "EuDualSubslicesSlice0123Count" } },
		{ device->chip->threads_per_eu, { "EuThreadsCount", "VectorEngineThreadsCount" } },
		{ device->slices, { "SliceMask", "GtSliceMask", "XeCoreMask", "GtXeCoreMask" } },
		{ device->subslices,
		  { "SubsliceMask", "DualSubsliceMask", "GtSubsliceMask", "GtDualSubsliceMask" } },
		{ device->timestamp_hz, { "GpuTimestampFrequency" } },
		{ device->min_hz, { "GpuMinFrequency" } },
		{ device->max_hz, { "GpuMaxFrequency" } },
		{ device->revision, { "SkuRevisionId" } },
		{ 0, { "QueryMode" } },
	};

	for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
		for (size_t n = 0; n < ARRAY_LEN(variables[i].names); n++) {
			if (variables[i].names[n] && strcmp(variables[i].names[n], name) == 0) {
				*value = variables[i].value;
				return true;
			}
		}
	}
	return part_variable(device, name, value);
}

uint64_t oa_device_ticks(const struct oa_device *device, uint64_t ns)
{
	return (uint64_t)((__uint128_t)ns * device->timestamp_hz / NS_PER_S);
}

uint64_t oa_device_ns(const struct oa_device *device, uint64_t ticks)
{
	return (uint64_t)((__uint128_t)ticks * NS_PER_S / device->timestamp_hz);
}

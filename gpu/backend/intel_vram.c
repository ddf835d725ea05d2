/* The memory of Intel's discrete cards, which only a query on the render node gives. */

#include "gpu/backend/backend.h"
#include "gpu/card/render_node.h"

#include "pmc/base/array.h"

#include <string.h>
#include <unistd.h>

enum {
	DRM_I915_QUERY_MEMORY_REGIONS = 4,
	DRM_XE_DEVICE_QUERY_MEM_REGIONS = 1,
	I915_HEADER_BYTES = 16,
	XE_HEADER_BYTES = 8,
	MEMORY_CLASS_VRAM = 1,
};

/* Both struct drm_i915_memory_region_info and struct drm_xe_mem_region. */
struct memory_region {
	uint16_t class, instance;
	uint32_t unused;
	uint64_t total;
	uint64_t part; /* unallocated on i915, and used on xe */
	uint64_t rest[8];
};

struct vram {
	uint64_t total, used;
};

static int query_vram(const struct card *card, int fd, struct vram *vram, struct error *err)
{
	const bool is_xe = card_driver_is(card, "xe");
	struct memory_region region;
	size_t size = 0;
	char *answer = is_xe ? xe_query(fd, DRM_XE_DEVICE_QUERY_MEM_REGIONS, &size)
			     : i915_query(fd, DRM_I915_QUERY_MEMORY_REGIONS, &size);

	if (!answer)
		return fail_errno(err, "%s does not list the card's memory", card->identity.driver);
	for (size_t at = is_xe ? XE_HEADER_BYTES : I915_HEADER_BYTES; at + sizeof(region) <= size;
	     at += sizeof(region)) {
		memcpy(&region, answer + at, sizeof(region));
		if (region.class != MEMORY_CLASS_VRAM)
			continue;
		vram->total += region.total;
		vram->used += is_xe ? region.part : region.total - region.part;
	}
	free(answer);
	return vram->total ? 0 : fail(err, EOPNOTSUPP, "the card has no memory of its own");
}

/* The node is not kept open, or pmcfs would be one of the card's clients. */
static int read_vram(const struct card *card, struct vram *vram, struct error *err)
{
	const int fd = render_node_open(card, err);

	if (fd < 0)
		return -1;
	const int result = query_vram(card, fd, vram, err);
	close(fd);
	return result;
}

static int sample_total(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct vram vram = { 0 };
	const int result = read_vram(handle->card, &vram, err);

	*value = vram.total;
	return result;
}

/* The driver always uses some itself, so 0 is its answer to a caller without the capability. */
static int sample_used(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct vram vram = { 0 };

	if (read_vram(handle->card, &vram, err) < 0)
		return -1;
	*value = vram.used;
	return vram.used ? 0
			 : fail(err, EACCES,
				"the memory in use needs CAP_PERFMON; run pmcfs as root");
}

void intel_vram_add_meters(const struct card *card, struct catalogue *catalogue)
{
	static const struct meter_ops used_ops = { .source = "drm",
						   .needs_probe = true,
						   .sample = sample_used };
	static const struct meter_ops total_ops = { .source = "drm",
						    .needs_probe = true,
						    .sample = sample_total };
	static const struct meter_def meters[] = {
		{ "vram.used", &used_ops, GAUGE_BYTES, 1, "video memory in use" },
		{ "vram.total", &total_ops, GAUGE_BYTES, 1, "video memory" },
	};

	if (!card_is_intel(card) || card_is_intel_integrated(card) ||
	    catalogue_check(catalogue, device_render_node(CARD_DEVICE(card))) < 0)
		return;
	for (size_t i = 0; i < ARRAY_LEN(meters); i++) {
		const struct meter model = meter_from_def(&meters[i]);

		catalogue_add(catalogue, &model, "%s", meters[i].name);
	}
}

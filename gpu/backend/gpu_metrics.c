/* amdgpu's gpu_metrics, a binary table whose versions are in the kernel's kgd_pp_interface.h. */

#include "gpu/backend/backend.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	NUM_VCN = 4,
	NUM_XCP = 8,
	/* Each millisecond, the firmware adds the load in percent to an activity accumulator. */
	ACTIVITY_NS = NS_PER_MS / 100,
};

enum field {
	ENERGY,
	GFX_ACTIVITY_ACC, /* mem_activity_acc follows it */
	THROTTLE_STATUS,
	INDEP_THROTTLE_STATUS,
	ACCUMULATION_COUNTER, /* the throttlers' residencies follow it */
	VCN_ACTIVITY,
	FIELD_COUNT
};

/* An offset of 0 is a field that the version lacks. MI300's throttle_status is always 0. */
static const struct layout {
	uint8_t format, content;
	uint16_t offsets[FIELD_COUNT];
	unsigned vcn_count;  /* of engines, in each partition */
	unsigned xcp_stride; /* 0 if the table has no partitions */
} layouts[] = {
	{ 1, 3, { 24, 80, 68, 112, 0, 20 }, 1, 0 },
	{ 1, 4, { 24, 56, 0, 0, 0, 16 }, NUM_VCN, 0 },
	{ 1, 5, { 88, 120, 0, 0, 0, 16 }, NUM_VCN, 0 },
	{ 1, 6, { 16, 68, 0, 0, 32, 408 }, NUM_VCN, 168 },
	{ 1, 7, { 24, 76, 0, 0, 40, 440 }, NUM_VCN, 232 },
	{ 1, 8, { 24, 76, 0, 0, 40, 456 }, NUM_VCN, 440 },
	{ 2, 1, { 0, 0, 108, 0, 0, 30 }, 1, 0 },
	{ 2, 2, { 0, 0, 108, 120, 0, 30 }, 1, 0 },
	{ 2, 3, { 0, 0, 108, 120, 0, 30 }, 1, 0 },
	{ 2, 4, { 0, 0, 108, 120, 0, 30 }, 1, 0 },
};

struct metrics {
	const struct layout *layout;
	size_t size;
	uint8_t bytes[4096];
};

static int read_metrics(const struct card *card, struct metrics *metrics, struct error *err)
{
	const char *device = CARD_DEVICE(card);
	char path[PATH_MAX];
	struct {
		uint16_t size;
		uint8_t format, content;
	} header;

	snprintf(path, sizeof(path), "%s%s/gpu_metrics", sysroot(), device);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	const ssize_t size = fd < 0 ? -1 : read(fd, metrics->bytes, sizeof(metrics->bytes));
	if (size < 0)
		attribute_fail(device, "gpu_metrics", err);
	if (fd >= 0)
		close(fd);
	if (size < 0)
		return -1;
	metrics->size = (size_t)size;
	if (metrics->size >= sizeof(header))
		memcpy(&header, metrics->bytes, sizeof(header));
	if (metrics->size < sizeof(header) || header.size != metrics->size)
		return fail(err, EIO, "%s/gpu_metrics is not of the size that it states", device);
	for (size_t i = 0; i < ARRAY_LEN(layouts); i++) {
		metrics->layout = &layouts[i];
		if (layouts[i].format == header.format && layouts[i].content == header.content)
			return 0;
	}
	return fail(err, EOPNOTSUPP, "pmcfs does not know version %u.%u of gpu_metrics",
		    header.format, header.content);
}

/* Gets `width` bytes at `skip` past the field. The driver leaves what it lacks as all ones. */
static bool get(const struct metrics *metrics, enum field field, size_t skip, size_t width,
		uint64_t *value)
{
	const size_t offset = metrics->layout->offsets[field];
	union {
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} raw = { .u64 = 0 };

	if (!offset || offset + skip + width > metrics->size)
		return false;
	memcpy(&raw, metrics->bytes + offset + skip, width);
	*value = width == sizeof(raw.u16) ? raw.u16 : width == sizeof(raw.u32) ? raw.u32 : raw.u64;
	return *value != UINT64_MAX >> (64 - 8 * width);
}

static int fail_absent(const struct meter_handle *handle, struct error *err)
{
	return fail(err, EOPNOTSUPP, "this card's gpu_metrics gives no %s", handle->meter->name);
}

/* `code` is the field, and `instance` counts 32-bit words past it. */
static int sample_word(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const struct meter *meter = handle->meter;
	struct metrics metrics;

	if (read_metrics(handle->card, &metrics, err) < 0)
		return -1;
	if (!get(&metrics, meter->code, meter->instance * sizeof(uint32_t), sizeof(uint32_t),
		 value))
		return fail_absent(handle, err);
	return 0;
}

struct activity {
	uint64_t last, sampled_ns, total;
};

/* The accumulator can wrap in 12 hours. A step larger than the time allows is a reset. */
static int sample_activity(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct activity *activity = METER_NUMBERS(handle, struct activity);

	if (sample_word(handle, value, err) < 0)
		return -1;
	const uint64_t now = clock_now_ns(), step = (uint32_t)(*value - activity->last);
	if (activity->sampled_ns &&
	    step * ACTIVITY_NS <= 2 * (now - activity->sampled_ns) + NS_PER_S)
		activity->total += step;
	else
		handle->has_gap = true;
	*activity = (struct activity){ *value, now, activity->total };
	*value = activity->total;
	return 0;
}

/*
 * The unit, 2^-16 J, is known only for MI200 and later, which are also the cards with an activity
 * accumulator. An MI200's second die gives 0.
 */
static int sample_energy(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct metrics metrics;
	uint64_t energy, unused;

	if (read_metrics(handle->card, &metrics, err) < 0)
		return -1;
	if (!get(&metrics, GFX_ACTIVITY_ACC, 0, sizeof(uint32_t), &unused) ||
	    !get(&metrics, ENERGY, 0, sizeof(uint64_t), &energy) || energy == 0)
		return fail_absent(handle, err);
	*value = (energy >> 16) * 1000000 + ((energy & 0xffff) * 1000000 >> 16);
	return 0;
}

/* The mean over the engines. APUs, which have format 2, give hundredths of a percent. */
static int sample_video(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct metrics metrics;
	uint64_t sum = 0, engines = 0, load;

	if (read_metrics(handle->card, &metrics, err) < 0)
		return -1;
	const struct layout *layout = metrics.layout;
	for (size_t xcp = 0; xcp < (layout->xcp_stride ? NUM_XCP : 1); xcp++) {
		for (size_t vcn = 0; vcn < layout->vcn_count; vcn++) {
			if (get(&metrics, VCN_ACTIVITY,
				xcp * layout->xcp_stride + vcn * sizeof(uint16_t), sizeof(uint16_t),
				&load)) {
				sum += load;
				engines++;
			}
		}
	}
	if (!engines)
		return fail_absent(handle, err);
	*value = sum * (layout->format == 2 ? 10 : 1000) / engines;
	return 0;
}

/* amdgpu_smu.h gives each kind of throttler 16 bits. `instance` chooses those of one kind. */
static int sample_throttle(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct metrics metrics;

	if (read_metrics(handle->card, &metrics, err) < 0)
		return -1;
	if (!get(&metrics, INDEP_THROTTLE_STATUS, 0, sizeof(uint64_t), value))
		return fail_absent(handle, err);
	*value = (*value >> 16 * handle->meter->instance & 0xffff) != 0;
	return 0;
}

#define METRICS_OPS(sampler)                                                                       \
	{                                                                                          \
		.source = "amdgpu", .needs_probe = true, .sample = (sampler)                       \
	}

static const struct meter_ops word_ops = METRICS_OPS(sample_word);
static const struct meter_ops activity_ops = METRICS_OPS(sample_activity);
static const struct meter_ops energy_ops = METRICS_OPS(sample_energy);
static const struct meter_ops video_ops = METRICS_OPS(sample_video);
static const struct meter_ops throttle_ops = METRICS_OPS(sample_throttle);

static const struct {
	struct meter_def def;
	enum field field;
	unsigned instance;
} meters[] = {
	{ { "energy_accumulator", &energy_ops, TOTAL_MICROJOULES, 1, "energy used" }, ENERGY, 0 },
	{ { "gfx_activity_acc", &activity_ops, TOTAL_NANOSECONDS, ACTIVITY_NS,
	    "time for which the graphics engine was busy" },
	  GFX_ACTIVITY_ACC,
	  0 },
	{ { "mem_activity_acc", &activity_ops, TOTAL_NANOSECONDS, ACTIVITY_NS,
	    "time for which the memory was busy" },
	  GFX_ACTIVITY_ACC,
	  1 },
	{ { "vcn_activity", &video_ops, GAUGE_MILLIPERCENT, 1, "how busy the video engines are" },
	  VCN_ACTIVITY,
	  0 },
	{ { "throttle_status", &word_ops, GAUGE_NUMBER, 1, "this chip's mask of throttlers, or 0" },
	  THROTTLE_STATUS,
	  0 },
	{ { "throttle.power", &throttle_ops, GAUGE_NUMBER, 1,
	    "1 while throttled by a power limit" },
	  INDEP_THROTTLE_STATUS,
	  0 },
	{ { "throttle.current", &throttle_ops, GAUGE_NUMBER, 1,
	    "1 while throttled by a current limit" },
	  INDEP_THROTTLE_STATUS,
	  1 },
	{ { "throttle.thermal", &throttle_ops, GAUGE_NUMBER, 1, "1 while throttled for heat" },
	  INDEP_THROTTLE_STATUS,
	  2 },
	{ { "accumulation_counter", &word_ops, TOTAL_OCCURRENCES, 1, "the firmware's cycles" },
	  ACCUMULATION_COUNTER,
	  0 },
	{ { "prochot_residency_acc", &word_ops, TOTAL_OCCURRENCES, 1,
	    "cycles throttled by PROCHOT" },
	  ACCUMULATION_COUNTER,
	  1 },
	{ { "ppt_residency_acc", &word_ops, TOTAL_OCCURRENCES, 1,
	    "cycles throttled by the power limit" },
	  ACCUMULATION_COUNTER,
	  2 },
	{ { "socket_thm_residency_acc", &word_ops, TOTAL_OCCURRENCES, 1,
	    "cycles throttled for the chip's heat" },
	  ACCUMULATION_COUNTER,
	  3 },
	{ { "vr_thm_residency_acc", &word_ops, TOTAL_OCCURRENCES, 1,
	    "cycles throttled for a regulator's heat" },
	  ACCUMULATION_COUNTER,
	  4 },
	{ { "hbm_thm_residency_acc", &word_ops, TOTAL_OCCURRENCES, 1,
	    "cycles throttled for the memory's heat" },
	  ACCUMULATION_COUNTER,
	  5 },
};

/* Reading the table wakes the card, so its version is learnt only by probing. */
void gpu_metrics_add_meters(const struct card *card, struct catalogue *catalogue)
{
	if (!card_driver_is(card, "amdgpu") || !sysfs_has(CARD_DEVICE(card), "gpu_metrics"))
		return;
	for (size_t i = 0; i < ARRAY_LEN(meters); i++) {
		struct meter model = meter_from_def(&meters[i].def);

		model.code = meters[i].field;
		model.instance = meters[i].instance;
		model.is_rare = true;
		model.poll_ns = model.ops == &activity_ops ? WRAP_POLL_NS : 0;
		catalogue_add(catalogue, &model, "%s", meters[i].def.name);
	}
}

/* The meters of NVIDIA's cards, with nvidia-smi's names where it has them. */

#include "gpu/backend/backend.h"
#include "gpu/backend/window.h"
#include "gpu/card/nvml.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/sysfs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	MEMORY_VERSION = 0x02000028,
	GPM_VERSION = 1,
	GPM_ENTRIES = 333,
};

/* An NVML function's parameters after the device. This decides what `argument` means. */
enum signature {
	OUT_U32,
	OUT_U64,
	IN_OUT_U32,	 /* `argument` is passed in */
	OUT_PAIR,	 /* `argument` indexes the result */
	OUT_WITH_PERIOD, /* a value and its sampling period */
	OUT_MEMORY,	 /* `argument` indexes nvmlMemory_v2_t's sizes */
};

static const struct nvml_query {
	const char *name, *function;
	enum signature signature;
	unsigned argument;
	enum quantity quantity;
	uint64_t factor;
	const char *description;
} queries[] = {
	{ "utilization.gpu", "UtilizationRates", OUT_PAIR, 0, GAUGE_MILLIPERCENT, 1000,
	  "share of recent time with a kernel running" },
	{ "utilization.memory", "UtilizationRates", OUT_PAIR, 1, GAUGE_MILLIPERCENT, 1000,
	  "share of recent time with memory being read or written" },
	{ "utilization.encoder", "EncoderUtilization", OUT_WITH_PERIOD, 0, GAUGE_MILLIPERCENT, 1000,
	  "how busy the video encoder is" },
	{ "utilization.decoder", "DecoderUtilization", OUT_WITH_PERIOD, 0, GAUGE_MILLIPERCENT, 1000,
	  "how busy the video decoder is" },
	{ "memory.total", "MemoryInfo_v2", OUT_MEMORY, 0, GAUGE_BYTES, 1, "video memory" },
	{ "memory.reserved", "MemoryInfo_v2", OUT_MEMORY, 1, GAUGE_BYTES, 1,
	  "video memory that the driver keeps" },
	{ "memory.free", "MemoryInfo_v2", OUT_MEMORY, 2, GAUGE_BYTES, 1, "free video memory" },
	{ "memory.used", "MemoryInfo_v2", OUT_MEMORY, 3, GAUGE_BYTES, 1, "video memory in use" },
	{ "temperature.gpu", "Temperature", IN_OUT_U32, 0, GAUGE_MILLICELSIUS, 1000,
	  "temperature of the die" },
	{ "power.draw", "PowerUsage", OUT_U32, 0, GAUGE_MICROWATTS, 1000, "power" },
	{ "enforced.power.limit", "EnforcedPowerLimit", OUT_U32, 0, GAUGE_MICROWATTS, 1000,
	  "power limit" },
	{ "energy.total", "TotalEnergyConsumption", OUT_U64, 0, TOTAL_MICROJOULES, 1000,
	  "energy used" },
	{ "clocks.graphics", "ClockInfo", IN_OUT_U32, 0, GAUGE_HERTZ, HZ_PER_MHZ,
	  "graphics clock" },
	{ "clocks.sm", "ClockInfo", IN_OUT_U32, 1, GAUGE_HERTZ, HZ_PER_MHZ,
	  "multiprocessors' clock" },
	{ "clocks.memory", "ClockInfo", IN_OUT_U32, 2, GAUGE_HERTZ, HZ_PER_MHZ, "memory clock" },
	{ "clocks.video", "ClockInfo", IN_OUT_U32, 3, GAUGE_HERTZ, HZ_PER_MHZ, "video clock" },
	{ "fan.speed", "FanSpeed", OUT_U32, 0, GAUGE_MILLIPERCENT, 1000,
	  "speed that the fan is set to" },
	{ "pcie.tx", "PcieThroughput", IN_OUT_U32, 0, GAUGE_BYTES_PER_S, 1024,
	  "PCIe traffic from the card, over 20 ms" },
	{ "pcie.rx", "PcieThroughput", IN_OUT_U32, 1, GAUGE_BYTES_PER_S, 1024,
	  "PCIe traffic to the card, over 20 ms" },
};

/* GPU Performance Monitoring (GPM) metrics, on Hopper and later. */
static const struct nvml_activity {
	const char *name;
	unsigned id;
	const char *description;
} activities[] = {
	{ "sm.activity", 2, "share of the multiprocessors that were busy" },
	{ "sm.occupancy", 3, "active warps, as a share of the most there can be" },
	{ "tensor.activity", 5, "share of time spent on tensor operations" },
	{ "dram.activity", 10, "share of the memory bandwidth in use" },
	{ "fp64.activity", 11, "share of time spent on 64-bit floating point" },
	{ "fp32.activity", 12, "share of time spent on 32-bit floating point" },
	{ "fp16.activity", 13, "share of time spent on 16-bit floating point" },
};

struct gpm_request {
	unsigned version, count;
	void *first, *second;
	struct gpm_metric {
		unsigned id;
		int status;
		double value;
		const char *names[3];
	} metrics[GPM_ENTRIES];
};

/* A card's GPM metrics share one pair of samples, so they all cover the same period. */
struct nvidia {
	struct nvml nvml;
	struct rate_window window;
	void *samples[2]; /* the older one first */
	struct gpm_metric means[ARRAY_LEN(activities)];
};

static int attach(struct meter_handle *handle, struct error *err)
{
	struct card *card = handle->card;
	bool *acquired = handle->state;

	if (!card->nvidia && !(card->nvidia = calloc(1, sizeof(*card->nvidia))))
		return fail_memory(err);
	if (nvml_acquire(&card->nvidia->nvml, &card->options, card->identity.slot, err) < 0)
		return -1;
	*acquired = true;
	return 0;
}

static void free_samples(struct nvidia *nvidia)
{
	struct error ignored;

	for (size_t i = 0; i < ARRAY_LEN(nvidia->samples); i++) {
		if (nvidia->samples[i])
			(void)NVML_CALL(&nvidia->nvml, &ignored, "nvmlGpmSampleFree", (void *),
					nvidia->samples[i]);
		nvidia->samples[i] = NULL;
	}
	nvidia->window = (struct rate_window){ 0 };
}

static void detach(struct meter_handle *handle)
{
	struct nvidia *nvidia = handle->card->nvidia;
	const bool *acquired = handle->state;

	if (!*acquired)
		return;
	if (nvidia->nvml.users == 1)
		free_samples(nvidia);
	nvml_release(&nvidia->nvml);
}

void nvidia_destroy(struct nvidia *nvidia)
{
	if (nvidia)
		nvml_unload(&nvidia->nvml);
	free(nvidia);
}

static int sample_query(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const struct nvml_query *query = &queries[handle->meter->code];
	const struct nvml *nvml = &handle->card->nvidia->nvml;
	const char *function = handle->meter->path;
	unsigned pair[2] = { 0 };
	struct {
		unsigned version;
		uint64_t bytes[4];
	} memory = { .version = MEMORY_VERSION };
	int result;

	switch (query->signature) {
	case OUT_U64:
		return NVML_CALL(nvml, err, function, (void *, uint64_t *), nvml->device, value);
	case OUT_MEMORY:
		result = NVML_CALL(nvml, err, function, (void *, void *), nvml->device, &memory);
		*value = memory.bytes[query->argument];
		return result;
	case IN_OUT_U32:
		result = NVML_CALL(nvml, err, function, (void *, unsigned, unsigned *),
				   nvml->device, query->argument, pair);
		break;
	case OUT_WITH_PERIOD:
		result = NVML_CALL(nvml, err, function, (void *, unsigned *, unsigned *),
				   nvml->device, &pair[0], &pair[1]);
		break;
	default:
		result = NVML_CALL(nvml, err, function, (void *, unsigned *), nvml->device, pair);
	}
	*value = pair[query->signature == OUT_PAIR ? query->argument : 0];
	return result;
}

/* Takes a GPM sample, reusing the older one's buffer. */
static int take_gpm_sample(struct meter_handle *handle, struct error *err)
{
	struct nvidia *nvidia = handle->card->nvidia;
	const struct nvml *nvml = &nvidia->nvml;
	void *sample = nvidia->samples[0];

	nvidia->window = (struct rate_window){ 0 };
	if (!sample && NVML_CALL(nvml, err, "nvmlGpmSampleAlloc", (void **), &sample) < 0)
		return -1;
	nvidia->samples[0] = nvidia->samples[1];
	nvidia->samples[1] = sample;
	if (NVML_CALL(nvml, err, "nvmlGpmSampleGet", (void *, void *), nvml->device, sample) < 0)
		return -1;
	nvidia->window.start_ns = clock_now_ns();
	return 0;
}

static int measure_activities(struct nvidia *nvidia, struct error *err)
{
	struct gpm_request request = { .version = GPM_VERSION,
				       .count = ARRAY_LEN(activities),
				       .first = nvidia->samples[0],
				       .second = nvidia->samples[1] };

	for (size_t i = 0; i < ARRAY_LEN(activities); i++)
		request.metrics[i].id = activities[i].id;
	if (NVML_CALL(&nvidia->nvml, err, "nvmlGpmMetricsGet", (void *), &request) < 0)
		return -1;
	memcpy(nvidia->means, request.metrics, sizeof(nvidia->means));
	nvidia->window.has_mean = true;
	return 0;
}

static int sample_activity(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct nvidia *nvidia = handle->card->nvidia;
	const struct gpm_metric *mean = &nvidia->means[handle->meter->code];
	const int advanced = window_advance(&nvidia->window, take_gpm_sample, handle, err);

	if (advanced < 0 || (advanced && measure_activities(nvidia, err) < 0) ||
	    nvml_check(&nvidia->nvml, handle->meter->name, mean->status, err) < 0)
		return -1;
	if (!(mean->value >= 0 && mean->value < 1000))
		return fail(err, ENODATA, "NVML gave %g%% for %s", mean->value,
			    handle->meter->name);
	*value = (uint64_t)llround(mean->value * 1000);
	return 0;
}

/* The UUID is "GPU-????..." until the driver has first initialised the card. */
static int read_uuid(void *job, struct error *err)
{
	struct card *card = *(struct card **)job;
	char text[4096], uuid[64];

	if (sysfs_read(text, sizeof(text), "/proc/driver/nvidia/gpus/%s/information",
		       card->identity.slot) < 0)
		return fail_errno(err, "cannot read the card's UUID");
	const char *line = strstr(text, "GPU UUID:");
	if (line && sscanf(line, "GPU UUID: %63s", uuid) == 1 && !strchr(uuid, '?'))
		card_set_uuid(card, uuid);
	return 0;
}

int nvidia_find_uuid(struct card *card, struct error *err)
{
	if (card_names(card).uuid[0] || workqueue_run(&card->scan.queue, read_uuid, NULL, &card,
						      sizeof(struct card *), err) == 0)
		return 0;
	return is_shortage(err->code) ? -1 : 0;
}

#define NVML_OPS(sampler)                                                                          \
	{                                                                                          \
		.source = "nvml", .needs_library = true, .state_size = sizeof(bool),               \
		.attach = attach, .sample = (sampler), .detach = detach                            \
	}

void nvidia_add_meters(const struct card *card, struct catalogue *catalogue)
{
	static const struct meter_ops query_ops = NVML_OPS(sample_query);
	static const struct meter_ops activity_ops = NVML_OPS(sample_activity);

	if (!card_driver_is(card, "nvidia"))
		return;
	for (unsigned i = 0; i < ARRAY_LEN(queries); i++) {
		struct meter model = { .description = queries[i].description,
				       .ops = &query_ops,
				       .quantity = queries[i].quantity,
				       .factor = queries[i].factor,
				       .code = i };

		snprintf(model.path, sizeof(model.path), "nvmlDeviceGet%s", queries[i].function);
		catalogue_add(catalogue, &model, "%s", queries[i].name);
	}
	for (unsigned i = 0; i < ARRAY_LEN(activities); i++) {
		const struct meter model = { .description = activities[i].description,
					     .ops = &activity_ops,
					     .quantity = GAUGE_MILLIPERCENT,
					     .factor = 1,
					     .code = i };

		catalogue_add(catalogue, &model, "%s", activities[i].name);
	}
}

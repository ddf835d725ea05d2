/* The meters of NVIDIA's cards, with nvidia-smi's names where it has them. */

#include "gpu/backend/nvidia.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
	MEMORY_VERSION = 0x02000028,
	FIELD_MEMORY_TEMPERATURE = 82,
	FIELD_NVLINK_TX = 138,
	FIELD_NVLINK_RX = 139,
};

/* An NVML function's parameters after the device. This decides what `argument` means. */
enum signature {
	OUT_U32,
	OUT_U64,
	IN_OUT_U32,	 /* `argument` is passed in */
	OUT_PAIR,	 /* `argument` indexes the result */
	OUT_WITH_PERIOD, /* a value and its sampling period */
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

/* By NVML_FI_DEV_* id. */
static const struct nvml_field {
	const char *name;
	unsigned id;
	enum quantity quantity;
	uint64_t factor;
	const char *description;
} fields[] = {
	{ "temperature.memory", FIELD_MEMORY_TEMPERATURE, GAUGE_MILLICELSIUS, 1000,
	  "temperature of the memory" },
	{ "nvlink.tx", FIELD_NVLINK_TX, TOTAL_BYTES, 1024, "data sent over all NVLinks" },
	{ "nvlink.rx", FIELD_NVLINK_RX, TOTAL_BYTES, 1024, "data received over all NVLinks" },
	{ "pcie.replays", 94, TOTAL_OCCURRENCES, 1, "PCIe packets that were sent again" },
	{ "ecc.errors.corrected", 3, TOTAL_OCCURRENCES, 1, "corrected ECC errors" },
	{ "ecc.errors.uncorrected", 4, TOTAL_OCCURRENCES, 1, "uncorrected ECC errors" },
	{ "ecc.errors.corrected.volatile.total", 3, GAUGE_NUMBER, 1,
	  "corrected ECC errors since the driver was loaded" },
	{ "ecc.errors.uncorrected.volatile.total", 4, GAUGE_NUMBER, 1,
	  "uncorrected ECC errors since the driver was loaded" },
	{ "ecc.errors.corrected.aggregate.total", 5, GAUGE_NUMBER, 1,
	  "corrected ECC errors in the card's life" },
	{ "ecc.errors.uncorrected.aggregate.total", 6, GAUGE_NUMBER, 1,
	  "uncorrected ECC errors in the card's life" },
	{ "remapped_rows.correctable", 142, GAUGE_NUMBER, 1,
	  "memory rows replaced after corrected errors" },
	{ "remapped_rows.uncorrectable", 143, GAUGE_NUMBER, 1,
	  "memory rows replaced after uncorrected errors" },
	{ "remapped_rows.pending", 144, GAUGE_NUMBER, 1,
	  "1 if a row's replacement awaits a reset" },
	{ "remapped_rows.failure", 145, GAUGE_NUMBER, 1, "1 if a row could not be replaced" },
	{ "clocks_event_reasons_counters.sw_power_cap", 74, TOTAL_NANOSECONDS, 1,
	  "time throttled by the power limit" },
	{ "clocks_event_reasons_counters.sync_boost", 76, TOTAL_NANOSECONDS, 1,
	  "time throttled to match other cards" },
	{ "clocks_event_reasons_counters.sw_thermal_slowdown", 269, TOTAL_NANOSECONDS, 1,
	  "time throttled by the driver for heat" },
	{ "clocks_event_reasons_counters.hw_thermal_slowdown", 270, TOTAL_NANOSECONDS, 1,
	  "time throttled by the hardware for heat" },
	{ "clocks_event_reasons_counters.hw_power_brake_slowdown", 271, TOTAL_NANOSECONDS, 1,
	  "time throttled by the power supply" },
};

/* The bits of nvmlClocksEventReasons. */
static const struct nvml_reason {
	const char *name;
	unsigned mask; /* 0 gives all of the bits */
	const char *description;
} reasons[] = {
	{ "active", 0, "NVML's mask of the reasons why the clocks are held down" },
	{ "gpu_idle", 0x1, "1 while the clocks are down because the card is idle" },
	{ "applications_clocks_setting", 0x2, "1 while application clocks limit the card" },
	{ "sw_power_cap", 0x4, "1 while throttled by the power limit" },
	{ "hw_slowdown", 0x8, "1 while throttled by the hardware, for heat or power" },
	{ "sync_boost", 0x10, "1 while throttled to match other cards" },
	{ "sw_thermal_slowdown", 0x20, "1 while throttled by the driver for heat" },
	{ "hw_thermal_slowdown", 0x40, "1 while throttled by the hardware for heat" },
	{ "hw_power_brake_slowdown", 0x80, "1 while throttled by the power supply" },
};

/* In the order of nvmlMemory_v2_t. */
enum memory_part {
	MEMORY_TOTAL,
	MEMORY_RESERVED,
	MEMORY_FREE,
	MEMORY_USED,
	MEMORY_PARTS
};

int nvidia_attach(struct meter_handle *handle, struct error *err)
{
	struct nvidia_state *state = handle->state;

	state->acquired = nvml_acquire(&handle->card->nvml, err) == 0;
	return state->acquired ? 0 : -1;
}

void nvidia_release(struct card *card)
{
	if (card->nvml.users == 1)
		gpm_free(card);
	nvml_release(&card->nvml);
}

void nvidia_detach(struct meter_handle *handle)
{
	const struct nvidia_state *state = handle->state;

	if (state->acquired)
		nvidia_release(handle->card);
}

int nvidia_device(const struct meter_handle *handle, void **device, struct error *err)
{
	struct nvml *nvml = &handle->card->nvml;

	*device = nvml->device;
	if (handle->meter->instance == WHOLE_CARD)
		return 0;
	return nvml_instance(nvml, handle->meter->instance, device, err);
}

static int sample_query(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const struct nvml_query *query = &queries[handle->meter->code];
	struct nvml *nvml = &handle->card->nvml;
	const char *function = handle->meter->path;
	unsigned pair[2] = { 0 };
	int result;

	switch (query->signature) {
	case OUT_U64:
		return NVML_CALL(nvml, err, function, (void *, uint64_t *), nvml->device, value);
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

/* Drivers before 510 have only nvmlMemory_t, whose `used` includes what is reserved. */
static int sample_memory(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const enum memory_part part = handle->meter->code;
	struct nvml *nvml = &handle->card->nvml;
	struct {
		unsigned version;
		uint64_t bytes[MEMORY_PARTS];
	} memory = { .version = MEMORY_VERSION };
	struct {
		uint64_t total, free, used;
	} old;
	void *device;

	if (nvidia_device(handle, &device, err) < 0)
		return -1;
	if (NVML_CALL(nvml, err, "nvmlDeviceGetMemoryInfo_v2", (void *, void *), device, &memory) ==
	    0) {
		*value = memory.bytes[part];
		return 0;
	}
	if (nvml->code != NVML_NO_FUNCTION || part == MEMORY_RESERVED ||
	    NVML_CALL(nvml, err, "nvmlDeviceGetMemoryInfo", (void *, void *), device, &old) < 0)
		return -1;
	*value = part == MEMORY_TOTAL ? old.total : part == MEMORY_FREE ? old.free : old.used;
	return 0;
}

static int sample_reason(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct nvml *nvml = &handle->card->nvml;
	const char *function = nvml_choose(nvml, "nvmlDeviceGetCurrentClocksEventReasons",
					   "nvmlDeviceGetCurrentClocksThrottleReasons");

	if (NVML_CALL(nvml, err, function, (void *, uint64_t *), nvml->device, value) < 0)
		return -1;
	if (handle->meter->code)
		*value = (*value & handle->meter->code) != 0;
	return 0;
}

/* nvmlFieldValue_t */
struct field_value {
	unsigned id, scope;
	int64_t timestamp_us, latency_us;
	enum {
		VALUE_UINT = 1,
		VALUE_ULONG,
		VALUE_ULLONG,
		VALUE_LLONG,
		VALUE_INT,
		VALUE_USHORT,
	} type;
	int status;
	union {
		unsigned short ushort;
		int sint;
		unsigned uint;
		unsigned long ulong;
		int64_t llong;
	} value;
};

/* Negative for a type that no count has. */
static int64_t field_number(const struct field_value *field)
{
	switch (field->type) {
	case VALUE_USHORT:
		return field->value.ushort;
	case VALUE_INT:
		return field->value.sint;
	case VALUE_UINT:
		return field->value.uint;
	case VALUE_ULONG:
		return (int64_t)field->value.ulong;
	case VALUE_ULLONG:
	case VALUE_LLONG:
		return field->value.llong;
	}
	return -1;
}

static int sample_field(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const struct meter *meter = handle->meter;
	struct nvml *nvml = &handle->card->nvml;
	struct field_value field = { .id = meter->code };

	if (field.id == FIELD_NVLINK_TX || field.id == FIELD_NVLINK_RX)
		field.scope = UINT_MAX; /* the sum over all links */
	if (NVML_CALL(nvml, err, "nvmlDeviceGetFieldValues", (void *, int, void *), nvml->device, 1,
		      &field) == 0)
		nvml_check(nvml, meter->name, field.status, err);
	if (nvml->code == NVML_INVALID_ARGUMENT)
		return fail(err, EOPNOTSUPP, "this NVIDIA driver does not know %s", meter->name);
	if (nvml->code != NVML_OK)
		return -1;
	const int64_t number = field_number(&field);
	if (number < 0)
		return fail(err, ERANGE, "NVML gave no count for %s", meter->name);
	if (number == 0 && field.id == FIELD_MEMORY_TEMPERATURE)
		return fail(err, EOPNOTSUPP, "%s is 0: the card does not measure that",
			    meter->name);
	*value = (uint64_t)number;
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

void nvidia_add_per_instance(struct catalogue *catalogue, struct meter model, const char *name)
{
	model.instance = WHOLE_CARD;
	catalogue_add(catalogue, &model, "%s", name);
	for (model.instance = 0; model.instance < MAX_GPU_INSTANCES; model.instance++)
		catalogue_add(catalogue, &model, "gi%u.%s", model.instance, name);
}

#define NVML_OPS(sampler)                                                                          \
	{                                                                                          \
		.source = "nvml", .state_size = sizeof(struct nvidia_state),                       \
		.attach = nvidia_attach, .sample = (sampler), .detach = nvidia_detach              \
	}

static void add_memory(struct catalogue *catalogue)
{
	static const struct meter_ops ops = NVML_OPS(sample_memory);
	static const struct meter_def parts[MEMORY_PARTS] = {
		{ "memory.total", &ops, GAUGE_BYTES, 1, "video memory" },
		{ "memory.reserved", &ops, GAUGE_BYTES, 1, "video memory that the driver keeps" },
		{ "memory.free", &ops, GAUGE_BYTES, 1, "free video memory" },
		{ "memory.used", &ops, GAUGE_BYTES, 1, "video memory in use" },
	};

	for (unsigned i = 0; i < MEMORY_PARTS; i++) {
		struct meter model = meter_from_def(&parts[i]);

		model.code = i;
		nvidia_add_per_instance(catalogue, model, parts[i].name);
	}
}

void nvidia_add_meters(const struct card *card, struct catalogue *catalogue)
{
	static const struct meter_ops query_ops = NVML_OPS(sample_query);
	static const struct meter_ops field_ops = NVML_OPS(sample_field);
	static const struct meter_ops reason_ops = NVML_OPS(sample_reason);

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
	add_memory(catalogue);
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		const struct meter model = { .description = fields[i].description,
					     .ops = &field_ops,
					     .quantity = fields[i].quantity,
					     .factor = fields[i].factor,
					     .code = fields[i].id };

		catalogue_add(catalogue, &model, "%s", fields[i].name);
	}
	for (size_t i = 0; i < ARRAY_LEN(reasons); i++) {
		const struct meter model = { .description = reasons[i].description,
					     .ops = &reason_ops,
					     .quantity = GAUGE_NUMBER,
					     .factor = 1,
					     .code = reasons[i].mask };

		catalogue_add(catalogue, &model, "clocks_event_reasons.%s", reasons[i].name);
	}
	xid_add_meters(catalogue);
	gpm_add_meters(catalogue);
}

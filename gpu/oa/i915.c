#include "gpu/oa/driver.h"

#include "pmc/base/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The parts of the kernel's i915_drm.h that are needed. Distributions' copies lack some. */
struct parameter {
	int32_t name;
	int *value;
};

struct i915_query {
	uint32_t count, flags;
	uint64_t items;
};

struct query_item {
	uint64_t name;
	int32_t length; /* or a negative errno */
	uint32_t flags;
	uint64_t data;
};

struct i915_config {
	char uuid[OA_UUID_LENGTH];
	uint32_t counts[OA_REGISTER_KINDS];
	uint64_t registers[OA_REGISTER_KINDS];
};

struct opening {
	uint32_t flags, count;
	uint64_t properties;
};

#define GET_PARAMETER _IOWR('d', 0x46, struct parameter)
#define OPEN_STREAM _IOW('d', 0x76, struct opening)
#define ADD_CONFIG _IOW('d', 0x77, struct i915_config)
#define QUERY _IOWR('d', 0x79, struct i915_query)

enum {
	PARAMETER_REVISION = 32,
	PARAMETER_ENGINE_HZ = 51,
	PARAMETER_OA_HZ = 57,
	QUERY_TOPOLOGY = 1,
	OPEN_CLOEXEC = 1,
	OPEN_NONBLOCK = 2,
	PROPERTY_SAMPLE = 2,
	PROPERTY_CONFIG = 3,
	PROPERTY_FORMAT = 4,
	PROPERTY_EXPONENT = 5,
};

/* All of these are positive or zero, so -1 is failure. */
static int get_parameter(int drm, int32_t name)
{
	int value = 0;
	struct parameter parameter = { name, &value };

	return oa_ioctl(drm, GET_PARAMETER, &parameter) < 0 ? -1 : value;
}

static int query_topology(int drm, struct query_item *item, struct error *err)
{
	struct i915_query query = { .count = 1, .items = (uintptr_t)item };

	if (oa_ioctl(drm, QUERY, &query) == 0) {
		if (item->length > 0)
			return 0;
		errno = item->length ? -item->length : ENODATA;
	}
	return fail_errno(err, "i915 does not give the GPU's topology");
}

static int describe(int drm, struct oa_device *device, struct error *err)
{
	struct query_item item = { .name = QUERY_TOPOLOGY };
	const int revision = get_parameter(drm, PARAMETER_REVISION);
	int hz = get_parameter(drm, PARAMETER_OA_HZ), result;
	uint8_t *topology;

	/* The two clocks differ only on chips that older kernels do not sample. */
	if (hz < 0)
		hz = get_parameter(drm, PARAMETER_ENGINE_HZ);
	if (revision < 0 || hz < 0)
		return fail_errno(err, "i915 does not give the GPU's revision and clock");
	device->revision = (unsigned)revision;
	device->timestamp_hz = (unsigned)hz;
	if (query_topology(drm, &item, err) < 0)
		return -1;
	topology = calloc(1, (size_t)item.length);
	if (!topology)
		return fail_memory(err);
	item.data = (uintptr_t)topology;
	result = query_topology(drm, &item, err);
	if (result == 0)
		result = oa_device_set_topology(device, topology, (size_t)item.length, err);
	free(topology);
	return result;
}

static int add_config(int drm, const struct oa_wiring *wiring)
{
	struct i915_config config;

	memcpy(config.uuid, wiring->set->uuid, sizeof(config.uuid));
	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++) {
		config.counts[kind] = (uint32_t)wiring->blocks[kind]->count;
		config.registers[kind] = (uintptr_t)wiring->blocks[kind]->registers;
	}
	return oa_ioctl(drm, ADD_CONFIG, &config);
}

static int open_stream(int drm, enum oa_format format, uint64_t config, unsigned exponent)
{
	const uint64_t properties[][2] = {
		{ PROPERTY_SAMPLE, true },
		{ PROPERTY_CONFIG, config },
		{ PROPERTY_FORMAT, format },
		{ PROPERTY_EXPONENT, exponent },
	};
	struct opening opening = { OPEN_CLOEXEC | OPEN_NONBLOCK, ARRAY_LEN(properties),
				   (uintptr_t)properties };

	return oa_ioctl(drm, OPEN_STREAM, &opening);
}

static bool is_whole(const struct oa_record_header *header, size_t left)
{
	const size_t payload = header->type == OA_RECORD_REPORT ? OA_REPORT_BYTES : 0;

	return header->size >= sizeof(*header) + payload && header->size <= left;
}

static int read_stream(int stream, uint8_t *buffer, size_t size, oa_record_visitor *visit,
		       void *context)
{
	const ssize_t length = read(stream, buffer, size);
	struct oa_record_header header;

	if (length == 0)
		errno = EAGAIN;
	if (length <= 0)
		return -1;
	for (size_t left = (size_t)length; left > 0; left -= header.size, buffer += header.size) {
		if (left >= sizeof(header))
			memcpy(&header, buffer, sizeof(header));
		if (left < sizeof(header) || !is_whole(&header, left)) {
			errno = EPROTO;
			return -1;
		}
		visit(context, header.type, buffer + sizeof(header));
	}
	return 0;
}

const struct oa_driver oa_i915 = {
	.name = "i915",
	.sysctl = "dev.i915.perf_stream_paranoid",
	.min_mhz = "gt_min_freq_mhz",
	.max_mhz = "gt_max_freq_mhz",
	.describe = describe,
	.add_config = add_config,
	.open_stream = open_stream,
	.read_stream = read_stream,
};

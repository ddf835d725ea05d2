#include "gpu/oa/driver.h"

#include "pmc/base/array.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

/* The parts of the kernel's xe_drm.h that are needed. Debian 12 has no copy of it. */
struct xe_query {
	uint64_t extensions;
	uint32_t name, size;
	uint64_t data, reserved[2];
};

struct config_answer {
	uint32_t count, pad;
	uint64_t revision_and_id;
};

/* The first unit is the one that observes rendering and compute. */
struct units_answer {
	uint64_t extensions;
	uint32_t count, pad;
	uint64_t unit_extensions;
	uint32_t unit_id, unit_type;
	uint64_t capabilities, timestamp_hz;
};

struct mask_header {
	uint16_t gt, type;
	uint32_t size;
};

struct observation {
	uint64_t extensions, type, operation, argument;
};

struct xe_config {
	uint64_t extensions;
	char uuid[OA_UUID_LENGTH];
	uint32_t count;
	uint64_t registers;
};

struct property {
	uint64_t next;
	uint32_t extension, extension_pad, name, pad;
	uint64_t value, reserved[2];
};

struct status {
	uint64_t extensions, flags, reserved[3];
};

#define QUERY _IOWR('d', 0x40, struct xe_query)
#define OBSERVE _IOW('d', 0x4b, struct observation)
#define STREAM_ENABLE _IO('i', 0)
#define STREAM_DISABLE _IO('i', 1)
#define STREAM_STATUS _IO('i', 3)

enum {
	QUERY_CONFIG = 2,
	QUERY_TOPOLOGY = 5,
	QUERY_UNITS = 8,
	MASK_GEOMETRY_CORES = 1,
	MASK_COMPUTE_CORES = 2,
	MASK_EUS = 4,
	OPEN_STREAM = 0,
	ADD_CONFIG = 1,
	PROPERTY_UNIT = 1,
	PROPERTY_SAMPLE = 2,
	PROPERTY_CONFIG = 3,
	PROPERTY_FORMAT = 4,
	PROPERTY_EXPONENT = 5,
	FORMAT_256_BYTES = 0x500,
	STATUS_REPORT_LOST = 1,
	STATUS_BUFFER_LOST = 2,
	MAX_CORES = 32, /* of the largest chip that has such reports */
};

/* Returns the answer, to be freed, or NULL with errno set. It has at least `*size` bytes. */
static void *ask(int drm, uint32_t name, size_t *size)
{
	struct xe_query query = { .name = name };
	void *answer;

	if (oa_ioctl(drm, QUERY, &query) < 0)
		return NULL;
	*size = MAX(*size, query.size);
	answer = calloc(1, *size);
	query.data = (uintptr_t)answer;
	if (!answer || oa_ioctl(drm, QUERY, &query) == 0)
		return answer;
	free(answer);
	return NULL;
}

static int ask_start(int drm, uint32_t name, void *start, size_t start_size)
{
	size_t size = start_size;
	void *answer = ask(drm, name, &size);

	if (!answer)
		return -1;
	memcpy(start, answer, start_size);
	free(answer);
	return 0;
}

/* Every core has the same EUs. Like i915 on these chips, this puts all cores in one slice. */
static void take_masks(struct oa_device *device, const uint8_t *masks, size_t size)
{
	struct mask_header header;
	uint64_t eus = 0;

	device->subslices = 0;
	for (size_t at = 0; at + sizeof(header) <= size; at += header.size) {
		uint64_t mask = 0;

		memcpy(&header, masks + at, sizeof(header));
		at += sizeof(header);
		if (header.gt != 0 || header.size > size - at)
			continue;
		memcpy(&mask, masks + at, MIN(header.size, sizeof(mask)));
		if (header.type == MASK_GEOMETRY_CORES || header.type == MASK_COMPUTE_CORES)
			device->subslices |= mask;
		if (header.type == MASK_EUS)
			eus = mask;
	}
	device->slices = 1;
	device->max_subslices = MAX_CORES;
	device->eu_count =
		(unsigned)(__builtin_popcountll(device->subslices) * __builtin_popcountll(eus));
}

static int describe(int drm, struct oa_device *device, struct error *err)
{
	struct config_answer config;
	struct units_answer units;
	size_t size = sizeof(struct mask_header);
	uint8_t *masks;

	if (ask_start(drm, QUERY_CONFIG, &config, sizeof(config)) < 0)
		return fail_errno(err, "xe does not give the GPU's revision");
	if (ask_start(drm, QUERY_UNITS, &units, sizeof(units)) < 0)
		return fail_errno(err, "xe lists no OA units, which it does from Linux 6.11 on");
	masks = ask(drm, QUERY_TOPOLOGY, &size);
	if (!masks)
		return fail_errno(err, "xe does not give the GPU's topology");
	take_masks(device, masks, size);
	free(masks);
	device->revision = config.revision_and_id >> 16 & 0xff;
	device->timestamp_hz = units.timestamp_hz;
	return 0;
}

static int observe(int drm, uint64_t operation, const void *argument)
{
	struct observation observation = { .operation = operation,
					   .argument = (uintptr_t)argument };

	return oa_ioctl(drm, OBSERVE, &observation);
}

static int add_config(int drm, const struct oa_wiring *wiring)
{
	struct xe_config config = { 0 };
	struct oa_register *registers;
	size_t count = 0;
	int id;

	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++)
		count += wiring->blocks[kind]->count;
	registers = calloc(count + 1, sizeof(*registers));
	if (!registers)
		return -1;
	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++)
		for (size_t i = 0; i < wiring->blocks[kind]->count; i++)
			registers[config.count++] = wiring->blocks[kind]->registers[i];
	memcpy(config.uuid, wiring->set->uuid, sizeof(config.uuid));
	config.registers = (uintptr_t)registers;
	id = observe(drm, ADD_CONFIG, &config);
	free(registers);
	return id;
}

static int open_stream(int drm, enum oa_format format, uint64_t config, unsigned exponent)
{
	struct property properties[] = {
		{ .name = PROPERTY_UNIT, .value = 0 },
		{ .name = PROPERTY_SAMPLE, .value = true },
		{ .name = PROPERTY_CONFIG, .value = config },
		{ .name = PROPERTY_FORMAT, .value = FORMAT_256_BYTES },
		{ .name = PROPERTY_EXPONENT, .value = exponent },
	};
	int stream;

	(void)format; /* xe has one number for both layouts */
	for (size_t i = 1; i < ARRAY_LEN(properties); i++)
		properties[i - 1].next = (uintptr_t)&properties[i];
	stream = observe(drm, OPEN_STREAM, properties);
	if (stream >= 0) {
		fcntl(stream, F_SETFD, FD_CLOEXEC);
		fcntl(stream, F_SETFL, O_NONBLOCK);
	}
	return stream;
}

static int read_status(int stream, oa_record_visitor *visit, void *context)
{
	struct status status = { 0 };

	if (oa_ioctl(stream, STREAM_STATUS, &status) < 0)
		return -1;
	if (status.flags & STATUS_REPORT_LOST)
		visit(context, OA_RECORD_REPORT_LOST, NULL);
	if (!(status.flags & STATUS_BUFFER_LOST))
		return 0;
	/* New reports are overwriting unread ones. Unlike i915, xe leaves the restart to us. */
	visit(context, OA_RECORD_BUFFER_LOST, NULL);
	return oa_ioctl(stream, STREAM_DISABLE, NULL) < 0 ? -1
							  : oa_ioctl(stream, STREAM_ENABLE, NULL);
}

static int read_stream(int stream, uint8_t *buffer, size_t size, oa_record_visitor *visit,
		       void *context)
{
	const ssize_t length = read(stream, buffer, size);

	if (length < 0)
		return errno == EIO ? read_status(stream, visit, context) : -1;
	if (length == 0 || length % OA_REPORT_BYTES) {
		errno = length ? EPROTO : EAGAIN;
		return -1;
	}
	for (ssize_t at = 0; at < length; at += OA_REPORT_BYTES)
		visit(context, OA_RECORD_REPORT, buffer + at);
	return 0;
}

const struct oa_driver oa_xe = {
	.name = "xe",
	.sysctl = "dev.xe.observation_paranoid",
	.min_mhz = "device/tile0/gt0/freq0/min_freq",
	.max_mhz = "device/tile0/gt0/freq0/max_freq",
	.describe = describe,
	.add_config = add_config,
	.open_stream = open_stream,
	.read_stream = read_stream,
};

/* The OA interface of the xe driver. */

#include "gpu/oa/driver.h"

#include "pmc/base/array.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* From the kernel's xe_drm.h, which Debian 12 lacks. Query results are cut to what is used. */
struct drm_xe_query_config {
	uint32_t count, pad;
	uint64_t revision_and_id;
};

/* With the start of the first struct drm_xe_oa_unit, which observes render and compute. */
struct drm_xe_query_oa_units {
	uint64_t extensions;
	uint32_t count, pad;
	uint64_t unit_extensions;
	uint32_t unit_id, unit_type;
	uint64_t capabilities, timestamp_hz;
};

struct drm_xe_query_topology_mask {
	uint16_t gt, type;
	uint32_t size;
};

struct drm_xe_observation_param {
	uint64_t extensions, type, operation, argument;
};

struct drm_xe_oa_config {
	uint64_t extensions;
	char uuid[OA_UUID_LENGTH];
	uint32_t count;
	uint64_t registers;
};

struct drm_xe_ext_set_property {
	uint64_t next;
	uint32_t extension, extension_pad, name, pad;
	uint64_t value, reserved[2];
};

struct drm_xe_oa_stream_status {
	uint64_t extensions, flags, reserved[3];
};

#define DRM_IOCTL_XE_OBSERVATION _IOW('d', 0x4b, struct drm_xe_observation_param)
#define DRM_XE_OBSERVATION_IOCTL_ENABLE _IO('i', 0)
#define DRM_XE_OBSERVATION_IOCTL_DISABLE _IO('i', 1)
#define DRM_XE_OBSERVATION_IOCTL_STATUS _IO('i', 3)

enum {
	DRM_XE_DEVICE_QUERY_CONFIG = 2,
	DRM_XE_DEVICE_QUERY_GT_TOPOLOGY = 5,
	DRM_XE_DEVICE_QUERY_OA_UNITS = 8,
	DRM_XE_TOPO_DSS_GEOMETRY = 1,
	DRM_XE_TOPO_DSS_COMPUTE = 2,
	DRM_XE_TOPO_EU_PER_DSS = 4,
	DRM_XE_OBSERVATION_OP_STREAM_OPEN = 0,
	DRM_XE_OBSERVATION_OP_ADD_CONFIG = 1,
	DRM_XE_OA_PROPERTY_OA_UNIT_ID = 1,
	DRM_XE_OA_PROPERTY_SAMPLE_OA = 2,
	DRM_XE_OA_PROPERTY_OA_METRIC_SET = 3,
	DRM_XE_OA_PROPERTY_OA_FORMAT = 4,
	DRM_XE_OA_PROPERTY_OA_PERIOD_EXPONENT = 5,
	FORMAT_256_BYTES = 0x500,
	DRM_XE_OASTATUS_REPORT_LOST = 1,
	DRM_XE_OASTATUS_BUFFER_OVERFLOW = 2,
	MAX_CORES = 32, /* of the largest chip that has such reports */
};

static int query_prefix(int fd, uint32_t name, void *start, size_t start_size)
{
	size_t size = start_size;
	void *answer = xe_query(fd, name, &size);

	if (!answer)
		return -1;
	memcpy(start, answer, start_size);
	free(answer);
	return 0;
}

/* Every core has the same EUs. Like i915 on these chips, this puts all cores in one slice. */
static void parse_topology(struct oa_device *device, const uint8_t *masks, size_t size)
{
	struct drm_xe_query_topology_mask header;
	uint64_t eus = 0;

	device->subslices = 0;
	for (size_t at = 0; at + sizeof(header) <= size; at += header.size) {
		uint64_t mask = 0;

		memcpy(&header, masks + at, sizeof(header));
		at += sizeof(header);
		if (header.gt != 0 || header.size > size - at)
			continue;
		memcpy(&mask, masks + at, MIN(header.size, sizeof(mask)));
		if (header.type == DRM_XE_TOPO_DSS_GEOMETRY ||
		    header.type == DRM_XE_TOPO_DSS_COMPUTE)
			device->subslices |= mask;
		if (header.type == DRM_XE_TOPO_EU_PER_DSS)
			eus = mask;
	}
	device->slices = 1;
	device->max_subslices = MAX_CORES;
	device->eu_count =
		(unsigned)(__builtin_popcountll(device->subslices) * __builtin_popcountll(eus));
}

static int query_device(int fd, struct oa_device *device, struct error *err)
{
	struct drm_xe_query_config config;
	struct drm_xe_query_oa_units units;
	size_t size = sizeof(struct drm_xe_query_topology_mask);

	if (query_prefix(fd, DRM_XE_DEVICE_QUERY_CONFIG, &config, sizeof(config)) < 0)
		return fail_errno(err, "xe does not give the GPU's revision");
	if (query_prefix(fd, DRM_XE_DEVICE_QUERY_OA_UNITS, &units, sizeof(units)) < 0)
		return fail_errno(err, "xe lists no OA units, which it does from Linux 6.11 on");
	uint8_t *masks = xe_query(fd, DRM_XE_DEVICE_QUERY_GT_TOPOLOGY, &size);
	if (!masks)
		return fail_errno(err, "xe does not give the GPU's topology");
	parse_topology(device, masks, size);
	free(masks);
	device->revision = config.revision_and_id >> 16 & 0xff;
	device->timestamp_hz = units.timestamp_hz;
	return 0;
}

static int observe(int fd, uint64_t operation, const void *argument)
{
	struct drm_xe_observation_param param = { .operation = operation,
						  .argument = (uintptr_t)argument };

	return drm_ioctl(fd, DRM_IOCTL_XE_OBSERVATION, &param);
}

static int add_config(int fd, const struct oa_config *config)
{
	struct drm_xe_oa_config args = { 0 };
	size_t count = 0;

	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++)
		count += config->blocks[kind]->count;
	struct oa_register *registers = calloc(count + 1, sizeof(*registers));
	if (!registers)
		return -1;
	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++)
		for (size_t i = 0; i < config->blocks[kind]->count; i++)
			registers[args.count++] = config->blocks[kind]->registers[i];
	memcpy(args.uuid, config->set->uuid, sizeof(args.uuid));
	args.registers = (uintptr_t)registers;
	const int id = observe(fd, DRM_XE_OBSERVATION_OP_ADD_CONFIG, &args);
	free(registers);
	return id;
}

static int open_stream(int fd, enum oa_format format, uint64_t config_id, unsigned exponent)
{
	struct drm_xe_ext_set_property properties[] = {
		{ .name = DRM_XE_OA_PROPERTY_OA_UNIT_ID, .value = 0 },
		{ .name = DRM_XE_OA_PROPERTY_SAMPLE_OA, .value = true },
		{ .name = DRM_XE_OA_PROPERTY_OA_METRIC_SET, .value = config_id },
		{ .name = DRM_XE_OA_PROPERTY_OA_FORMAT, .value = FORMAT_256_BYTES },
		{ .name = DRM_XE_OA_PROPERTY_OA_PERIOD_EXPONENT, .value = exponent },
	};

	(void)format; /* DRM_XE_OA_FMT_TYPE_OAG with counter select 5 covers both layouts */
	for (size_t i = 1; i < ARRAY_LEN(properties); i++)
		properties[i - 1].next = (uintptr_t)&properties[i];
	const int stream = observe(fd, DRM_XE_OBSERVATION_OP_STREAM_OPEN, properties);
	if (stream >= 0) {
		fcntl(stream, F_SETFD, FD_CLOEXEC);
		fcntl(stream, F_SETFL, O_NONBLOCK);
	}
	return stream;
}

static int read_status(int stream, oa_record_visitor *visit, void *context)
{
	struct drm_xe_oa_stream_status status = { 0 };

	if (drm_ioctl(stream, DRM_XE_OBSERVATION_IOCTL_STATUS, &status) < 0)
		return -1;
	if (status.flags & DRM_XE_OASTATUS_REPORT_LOST)
		visit(context, OA_RECORD_REPORT_LOST, NULL);
	if (!(status.flags & DRM_XE_OASTATUS_BUFFER_OVERFLOW))
		return 0;
	/*
	 * The ring has overflowed. i915 restarts the unit itself, but xe needs DISABLE and ENABLE.
	 */
	visit(context, OA_RECORD_BUFFER_LOST, NULL);
	return drm_ioctl(stream, DRM_XE_OBSERVATION_IOCTL_DISABLE, NULL) < 0
		       ? -1
		       : drm_ioctl(stream, DRM_XE_OBSERVATION_IOCTL_ENABLE, NULL);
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
	.sysctl = "dev.xe.observation_paranoid",
	.min_mhz = "device/tile0/gt0/freq0/min_freq",
	.max_mhz = "device/tile0/gt0/freq0/max_freq",
	.query_device = query_device,
	.add_config = add_config,
	.open_stream = open_stream,
	.read_stream = read_stream,
};

/* The OA interface of the i915 driver. */

#include "gpu/oa/driver.h"

#include "pmc/base/array.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From the kernel's i915_drm.h, since distributions' copies lack some of these. */
struct drm_i915_getparam {
	int32_t name;
	int *value;
};

struct drm_i915_perf_oa_config {
	char uuid[OA_UUID_LENGTH];
	uint32_t counts[OA_REGISTER_KINDS];
	uint64_t registers[OA_REGISTER_KINDS];
};

struct drm_i915_perf_open_param {
	uint32_t flags, count;
	uint64_t properties;
};

#define DRM_IOCTL_I915_GETPARAM _IOWR('d', 0x46, struct drm_i915_getparam)
#define DRM_IOCTL_I915_PERF_OPEN _IOW('d', 0x76, struct drm_i915_perf_open_param)
#define DRM_IOCTL_I915_PERF_ADD_CONFIG _IOW('d', 0x77, struct drm_i915_perf_oa_config)

enum {
	I915_PARAM_REVISION = 32,
	I915_PARAM_CS_TIMESTAMP_FREQUENCY = 51,
	I915_PARAM_OA_TIMESTAMP_FREQUENCY = 57,
	DRM_I915_QUERY_TOPOLOGY_INFO = 1,
	I915_PERF_FLAG_FD_CLOEXEC = 1,
	I915_PERF_FLAG_FD_NONBLOCK = 2,
	DRM_I915_PERF_PROP_SAMPLE_OA = 2,
	DRM_I915_PERF_PROP_OA_METRICS_SET = 3,
	DRM_I915_PERF_PROP_OA_FORMAT = 4,
	DRM_I915_PERF_PROP_OA_EXPONENT = 5,
};

/* These parameters are never negative, so -1 means failure. */
static int get_parameter(int fd, int32_t name)
{
	int value = 0;
	struct drm_i915_getparam param = { name, &value };

	return drm_ioctl(fd, DRM_IOCTL_I915_GETPARAM, &param) < 0 ? -1 : value;
}

static int query_device(int fd, struct oa_device *device, struct error *err)
{
	const int revision = get_parameter(fd, I915_PARAM_REVISION);
	int hz = get_parameter(fd, I915_PARAM_OA_TIMESTAMP_FREQUENCY);

	/* Older kernels lack the OA frequency. On the chips they support, it equals the CS one. */
	if (hz < 0)
		hz = get_parameter(fd, I915_PARAM_CS_TIMESTAMP_FREQUENCY);
	if (revision < 0 || hz < 0)
		return fail_errno(err, "i915 does not give the GPU's revision and clock");
	device->revision = (unsigned)revision;
	device->timestamp_hz = (unsigned)hz;
	size_t size = 0;
	uint8_t *topology = i915_query(fd, DRM_I915_QUERY_TOPOLOGY_INFO, &size);
	if (!topology)
		return fail_errno(err, "i915 does not give the GPU's topology");
	const int result = oa_device_set_topology(device, topology, size, err);
	free(topology);
	return result;
}

static int add_config(int fd, const struct oa_config *config)
{
	struct drm_i915_perf_oa_config args;

	memcpy(args.uuid, config->set->uuid, sizeof(args.uuid));
	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++) {
		args.counts[kind] = (uint32_t)config->blocks[kind]->count;
		args.registers[kind] = (uintptr_t)config->blocks[kind]->registers;
	}
	return drm_ioctl(fd, DRM_IOCTL_I915_PERF_ADD_CONFIG, &args);
}

static int open_stream(int fd, enum oa_format format, uint64_t config_id, unsigned exponent)
{
	const uint64_t properties[][2] = {
		{ DRM_I915_PERF_PROP_SAMPLE_OA, true },
		{ DRM_I915_PERF_PROP_OA_METRICS_SET, config_id },
		{ DRM_I915_PERF_PROP_OA_FORMAT, format },
		{ DRM_I915_PERF_PROP_OA_EXPONENT, exponent },
	};
	struct drm_i915_perf_open_param param = { I915_PERF_FLAG_FD_CLOEXEC |
							  I915_PERF_FLAG_FD_NONBLOCK,
						  ARRAY_LEN(properties), (uintptr_t)properties };

	return drm_ioctl(fd, DRM_IOCTL_I915_PERF_OPEN, &param);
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
	.sysctl = "dev.i915.perf_stream_paranoid",
	.min_mhz = "gt_min_freq_mhz",
	.max_mhz = "gt_max_freq_mhz",
	.query_device = query_device,
	.add_config = add_config,
	.open_stream = open_stream,
	.read_stream = read_stream,
};

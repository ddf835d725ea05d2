/*
 * Preloaded, this stands in for the i915 and xe drivers of card0 under the sysroot $OA_DOUBLE:
 *
 *   log       gets a line for each configuration and stream
 *   records   a stream gives the i915 records that are appended here, and holds a flock on it;
 *             one of type 99 fails it with ENODEV
 *   denied    while this exists, adding and opening fail with EACCES
 *   unprivileged  while this exists, the memory regions show none in use
 *   stuck     while this exists, opening a stream does not return; if it is not empty,
 *             the thread is in state D meanwhile
 *
 * i915's structures come from libdrm, so that they check the daemon's own.
 */

#include "test/oa/made_up.h"

#include <errno.h>
#include <fcntl.h>
#include <libdrm/i915_drm.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define XE_QUERY 0xc0286440
#define XE_OBSERVATION 0x4020644b
#define XE_STATUS _IO('i', 3)

enum {
	REVISION = 6,
	SUBSLICES = 7,
	RECORD_GONE = 99,
};

static atomic_ulong stream_inode, xe_status;
static atomic_int last_id = 40;
static atomic_bool is_xe, was_interrupted;

static const char *path(const char *name)
{
	static _Thread_local char full[PATH_MAX];

	snprintf(full, sizeof(full), "%s/%s", getenv("OA_DOUBLE"), name);
	return full;
}

__attribute__((format(printf, 2, 3))) static void append(const char *name, const char *format, ...)
{
	const int fd = open(path(name), O_WRONLY | O_APPEND | O_CREAT, 0644);
	va_list arguments;

	/* After an injected EMFILE. glibc's vdprintf leaks its buffer on a bad descriptor. */
	if (fd < 0)
		return;
	va_start(arguments, format);
	vdprintf(fd, format, arguments);
	va_end(arguments);
	close(fd);
}

static int refuse(int code)
{
	errno = code;
	return -1;
}

static void log_registers(uint64_t pointer, uint32_t count)
{
	const uint32_t *pairs = (const uint32_t *)(uintptr_t)pointer;

	for (size_t i = 0; i < count; i++)
		append("log", " %x=%x", pairs[2 * i], pairs[2 * i + 1]);
}

/* Starts a line of the log, which the caller ends. */
static int add_config(const char *uuid)
{
	char name[128];

	if (access(path("denied"), F_OK) == 0)
		return refuse(EACCES);
	snprintf(name, sizeof(name), "sys/class/drm/card0/metrics/%.36s", uuid);
	if (mkdir(path(name), 0755) < 0)
		return refuse(EADDRINUSE);
	snprintf(name, sizeof(name), "sys/class/drm/card0/metrics/%.36s/id", uuid);
	append(name, "%d\n", ++last_id);
	append("log", "add %.8s", uuid);
	return last_id;
}

/* TSan takes a call to clone for a fork. */
extern __typeof__(clone) __clone; /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

static int nap(void *unused)
{
	(void)unused;
	return usleep(1000000);
}

/* As the parent of a vfork. */
static void sleep_uninterruptibly(void)
{
	static _Alignas(16) char stack[1 << 16];

	waitpid(__clone(nap, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD,
			NULL),
		NULL, 0);
}

/* The properties have the same numbers in both drivers. */
static int open_stream(const uint64_t *properties, int flags)
{
	struct stat status;
	int fd;

	while (stat(path("stuck"), &status) == 0)
		status.st_size ? sleep_uninterruptibly() : (void)usleep(10000);
	if (access(path("denied"), F_OK) == 0)
		return refuse(EACCES);
	if (properties[DRM_I915_PERF_PROP_SAMPLE_OA] != 1)
		return refuse(EINVAL);
	fd = open(path("records"), O_RDONLY | flags);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		close(fd);
		return refuse(EBUSY);
	}
	lseek(fd, 0, SEEK_END);
	fstat(fd, &status);
	stream_inode = status.st_ino;
	append("log", "open config=%lu format=%#lx exponent=%lu\n",
	       properties[DRM_I915_PERF_PROP_OA_METRICS_SET],
	       properties[DRM_I915_PERF_PROP_OA_FORMAT],
	       properties[DRM_I915_PERF_PROP_OA_EXPONENT]);
	return fd;
}

/* As in Linux 6.1, the OA unit's own frequency is not among them. */
static int i915_parameter(const struct drm_i915_getparam *parameter)
{
	if (parameter->param == I915_PARAM_REVISION)
		*parameter->value = REVISION;
	else if (parameter->param == I915_PARAM_CS_TIMESTAMP_FREQUENCY)
		*parameter->value = MADE_UP_HZ;
	else
		return refuse(EINVAL);
	return 0;
}

static uint64_t vram_used(void)
{
	return access(path("unprivileged"), F_OK) == 0 ? 0 : 3000;
}

static int i915_regions(struct drm_i915_query_item *item)
{
	struct drm_i915_query_memory_regions *answer = (void *)(uintptr_t)item->data_ptr;
	const struct drm_i915_memory_region_info regions[] = {
		{ { I915_MEMORY_CLASS_SYSTEM, 0 }, .probed_size = 99000, .unallocated_size = 1 },
		{ { I915_MEMORY_CLASS_DEVICE, 0 },
		  .probed_size = 8000,
		  .unallocated_size = 8000 - vram_used() },
	};

	if (item->length) {
		answer->num_regions = 2;
		memcpy(answer->regions, regions, sizeof(regions));
	}
	item->length = sizeof(*answer) + sizeof(regions);
	return 0;
}

static int i915_query(const struct drm_i915_query *query)
{
	struct drm_i915_query_item *item = (void *)(uintptr_t)query->items_ptr;
	uint8_t topology[32];
	const int size = (int)made_up_topology(topology, SUBSLICES);

	if (item->query_id == DRM_I915_QUERY_MEMORY_REGIONS)
		return i915_regions(item);
	if (query->num_items != 1 || item->query_id != DRM_I915_QUERY_TOPOLOGY_INFO)
		return refuse(EINVAL);
	if (item->length >= size)
		memcpy((void *)(uintptr_t)item->data_ptr, topology, size);
	else
		append("log", "describe\n");
	item->length = size;
	return 0;
}

static int i915_add_config(const struct drm_i915_perf_oa_config *config)
{
	const int id = add_config(config->uuid);

	if (id < 0)
		return -1;
	log_registers(config->mux_regs_ptr, config->n_mux_regs);
	append("log", " /");
	log_registers(config->boolean_regs_ptr, config->n_boolean_regs);
	append("log", " /");
	log_registers(config->flex_regs_ptr, config->n_flex_regs);
	append("log", "\n");
	return id;
}

static int i915_open(const struct drm_i915_perf_open_param *opening)
{
	const uint64_t *pairs = (const uint64_t *)(uintptr_t)opening->properties_ptr;
	uint64_t properties[8] = { 0 };

	if (!atomic_exchange(&was_interrupted, true))
		return refuse(EINTR);
	for (size_t i = 0; i < opening->num_properties; i++)
		properties[pairs[2 * i] % 8] = pairs[2 * i + 1];
	return open_stream(properties,
			   opening->flags & I915_PERF_FLAG_FD_NONBLOCK ? O_NONBLOCK : 0);
}

/* xe's structures are taken as arrays of words. Two cores draw, and a third only computes. */
static int xe_query(uint32_t *query)
{
	static const uint64_t config[] = { 5, REVISION << 16 | 0x9a49, 0, 0, 0, 0 };
	static const uint64_t units[] = { 0, 1, 0, 0, 1, MADE_UP_HZ, 0, 0, 0, 0, 0 };
	static const uint32_t masks[][3] = { { 1 << 16, 4, 0x3 },
					     { 2 << 16, 4, 0x6 },
					     { 4 << 16, 4, 0xff },
					     { 1 << 16 | 1, 4, 0xf0 } };
	/* A count, then 11 words for each region: system memory, and two tiles' VRAM. */
	const uint64_t regions[34] = {
		3, 0, 99000, 1, [12] = 1, 4000, vram_used(), [23] = 1, 4000
	};
	const struct {
		const void *data;
		size_t size;
	} answers[9] = { [1] = { regions, sizeof(regions) },
			 [2] = { config, sizeof(config) },
			 [5] = { masks, sizeof(masks) },
			 [8] = { units, sizeof(units) } };
	void *data;

	if (query[2] > 8 || !answers[query[2]].data ||
	    (query[3] && query[3] != answers[query[2]].size))
		return refuse(EINVAL);
	memcpy(&data, &query[4], sizeof(data));
	if (query[3])
		memcpy(data, answers[query[2]].data, query[3]);
	query[3] = answers[query[2]].size;
	is_xe = true;
	return 0;
}

static int xe_observation(const uint64_t *observation)
{
	const uint64_t *words = (const uint64_t *)(uintptr_t)observation[3];
	uint64_t properties[8] = { 0 };
	int id;

	if (observation[2] == 0) {
		for (; words; words = (const uint64_t *)(uintptr_t)words[0])
			properties[words[2] % 8] = words[3];
		return open_stream(properties, 0);
	}
	id = add_config((const char *)&words[1]);
	if (id >= 0) {
		log_registers(words[6], words[5] >> 32);
		append("log", "\n");
	}
	return id;
}

static bool is_stream(int fd)
{
	struct stat status;

	return stream_inode && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       status.st_ino == stream_inode;
}

static int stream_ioctl(unsigned long request, uint64_t *argument)
{
	if (request == XE_STATUS)
		argument[1] = xe_status;
	else
		append("log", "%s\n", request == I915_PERF_IOCTL_ENABLE ? "enable" : "disable");
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	switch (request) {
	case DRM_IOCTL_I915_GETPARAM:
		return i915_parameter(argument);
	case DRM_IOCTL_I915_QUERY:
		return i915_query(argument);
	case DRM_IOCTL_I915_PERF_ADD_CONFIG:
		return i915_add_config(argument);
	case DRM_IOCTL_I915_PERF_OPEN:
		return i915_open(argument);
	case XE_QUERY:
		return xe_query(argument);
	case XE_OBSERVATION:
		return xe_observation(argument);
	default:
		return is_stream(fd) ? stream_ioctl(request, argument)
				     : (int)syscall(SYS_ioctl, fd, request, argument);
	}
}

/* Gives whole records, and for xe without their headers. A failure is a read of its own. */
static ssize_t read_stream(int fd, char *buffer, size_t size)
{
	struct {
		struct drm_i915_perf_record_header header;
		uint8_t report[256];
	} record;
	const size_t skipped = is_xe ? sizeof(record.header) : 0;
	size_t given = 0;

	if (!(fcntl(fd, F_GETFL) & O_NONBLOCK) || size < sizeof(record))
		abort();
	while (size - given >= sizeof(record)) {
		const ssize_t length = pread(fd, &record, sizeof(record), lseek(fd, 0, SEEK_CUR));

		if (length < (ssize_t)sizeof(record.header) || length < record.header.size)
			break;
		const uint32_t type = record.header.type;
		const bool fails =
			is_xe ? type != DRM_I915_PERF_RECORD_SAMPLE : type == RECORD_GONE;

		if (fails && given)
			break;
		lseek(fd, record.header.size, SEEK_CUR);
		if (fails) {
			xe_status = type == DRM_I915_PERF_RECORD_OA_REPORT_LOST ? 1 : 2;
			return refuse(type == RECORD_GONE ? ENODEV : EIO);
		}
		memcpy(buffer + given, (char *)&record + skipped, record.header.size - skipped);
		given += record.header.size - skipped;
	}
	return given ? (ssize_t)given : refuse(EAGAIN);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
ssize_t read(int fd, void *buffer, size_t size)
{
	/* Like read, and unlike a bare system call, readv lets libfuse cancel its threads. */
	return is_stream(fd) ? read_stream(fd, buffer, size)
			     : readv(fd, &(struct iovec){ buffer, size }, 1);
}

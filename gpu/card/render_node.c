#include "gpu/card/render_node.h"

#include "pmc/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

/* From the kernel's i915_drm.h and xe_drm.h. */
struct drm_i915_query {
	uint32_t count, flags;
	uint64_t items;
};

struct drm_i915_query_item {
	uint64_t name;
	int32_t length; /* or a negative errno */
	uint32_t flags;
	uint64_t data;
};

struct drm_xe_device_query {
	uint64_t extensions;
	uint32_t name, size;
	uint64_t data, reserved[2];
};

#define DRM_IOCTL_I915_QUERY _IOWR('d', 0x79, struct drm_i915_query)
#define DRM_IOCTL_XE_DEVICE_QUERY _IOWR('d', 0x40, struct drm_xe_device_query)

/* Not the primary node, because the first process to open that becomes DRM master. */
int render_node_open(const struct card *card, struct error *err)
{
	char path[PATH_MAX];

	/* Another driver's card may have taken the number, and would misread these ioctls. */
	if (card_state(card, err) == CARD_GONE)
		return -1;
	const int node = device_render_node(CARD_DEVICE(card));
	if (node < 0 && (errno == ENODEV || errno == ENOENT))
		return fail(err, ENODEV, "card%d has no render node", card->number);
	if (node < 0)
		return fail_errno(err, "cannot list the nodes of card%d", card->number);
	snprintf(path, sizeof(path), "%s/dev/dri/renderD%d", sysroot(), node);
	const int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0 && errno == EACCES)
		return fail(err, EACCES, "cannot open %s; run pmcfs as root or in its group", path);
	return fd < 0 ? fail_errno(err, "cannot open %s", path) : fd;
}

int drm_ioctl(int fd, unsigned long request, void *argument)
{
	int result, tries = 0;

	do
		result = ioctl(fd, request, argument);
	while (result < 0 && (errno == EINTR || errno == EAGAIN) && ++tries < 100);
	return result;
}

static int i915_query_item(int fd, struct drm_i915_query_item *item)
{
	struct drm_i915_query query = { .count = 1, .items = (uintptr_t)item };

	if (drm_ioctl(fd, DRM_IOCTL_I915_QUERY, &query) < 0)
		return -1;
	if (item->length > 0)
		return 0;
	errno = item->length ? -item->length : ENODATA;
	return -1;
}

void *i915_query(int fd, uint32_t name, size_t *size)
{
	struct drm_i915_query_item item = { .name = name };

	if (i915_query_item(fd, &item) < 0)
		return NULL;
	*size = MAX(*size, (size_t)item.length);
	void *answer = calloc(1, *size);
	item.data = (uintptr_t)answer;
	if (!answer || i915_query_item(fd, &item) == 0)
		return answer;
	free(answer);
	return NULL;
}

void *xe_query(int fd, uint32_t name, size_t *size)
{
	struct drm_xe_device_query query = { .name = name };

	if (drm_ioctl(fd, DRM_IOCTL_XE_DEVICE_QUERY, &query) < 0)
		return NULL;
	*size = MAX(*size, query.size);
	void *answer = calloc(1, *size);
	query.data = (uintptr_t)answer;
	if (!answer || drm_ioctl(fd, DRM_IOCTL_XE_DEVICE_QUERY, &query) == 0)
		return answer;
	free(answer);
	return NULL;
}

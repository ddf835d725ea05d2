#pragma once

/* What differs between i915 and xe. `drm` is a descriptor for the card's render node. */

#include "gpu/oa/program.h"
#include "gpu/oa/report.h"

#include <sys/ioctl.h>

typedef void oa_record_visitor(void *context, uint32_t type, const uint8_t *payload);

struct oa_driver {
	const char *sysctl;	       /* opens the unit to everybody when it is 0 */
	const char *min_mhz, *max_mhz; /* files in the card's sysfs directory */
	/* Fills in the revision, the timestamp frequency and the topology. */
	int (*query_device)(int fd, struct oa_device *device, struct error *err);
	/* The rest fail with errno set. This returns the id of the new configuration. */
	int (*add_config)(int fd, const struct oa_config *config);
	/* Returns a running stream whose reads do not block. */
	int (*open_stream)(int fd, enum oa_format format, uint64_t config_id, unsigned exponent);
	/* Visits the records that one read gives. Fails with EAGAIN when there are none. */
	int (*read_stream)(int stream, uint8_t *buffer, size_t size, oa_record_visitor *visit,
			   void *context);
};

extern const struct oa_driver oa_i915, oa_xe;

/* Retries on EINTR and EAGAIN, like libdrm's drmIoctl, but at most 100 times. */
static inline int oa_ioctl(int fd, unsigned long request, void *argument)
{
	int result, tries = 0;

	do
		result = ioctl(fd, request, argument);
	while (result < 0 && (errno == EINTR || errno == EAGAIN) && ++tries < 100);
	return result;
}

#pragma once

/* The OA interface of i915 and of xe. `fd` is a descriptor for the card's render node. */

#include "gpu/card/render_node.h"
#include "gpu/oa/program.h"
#include "gpu/oa/report.h"

#include <sys/ioctl.h>

typedef void oa_record_visitor(void *context, uint32_t type, const uint8_t *payload);

struct oa_driver {
	const char *sysctl;	       /* at 0, it allows unprivileged use */
	const char *min_mhz, *max_mhz; /* files in the card's sysfs directory */
	/* Fills in the revision, the timestamp frequency and the topology. */
	int (*query_device)(int fd, struct oa_device *device, struct error *err);
	/* The remaining functions fail with errno. This one returns the new configuration's id. */
	int (*add_config)(int fd, const struct oa_config *config);
	/* Returns the descriptor of an enabled, non-blocking stream. */
	int (*open_stream)(int fd, enum oa_format format, uint64_t config_id, unsigned exponent);
	/* Visits the records from one read(). Fails with EAGAIN if there are none. */
	int (*read_stream)(int stream, uint8_t *buffer, size_t size, oa_record_visitor *visit,
			   void *context);
};

extern const struct oa_driver oa_i915, oa_xe;

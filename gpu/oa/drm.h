#pragma once

/*
 * OA ioctls on a card's render node, which is open only during each call. They run on the card's
 * workqueue, and so fail with ETIMEDOUT if the driver hangs.
 */

#include "gpu/card/card.h"
#include "gpu/oa/driver.h"

struct oa_drm {
	const struct oa_driver *driver;
	struct card *card;
	struct work_item closing;
	int closing_stream;
};

/* Fills in the rest of a device whose `chip` and `id` are set. */
int oa_drm_query_device(const struct oa_drm *drm, struct oa_device *device, struct error *err);
/*
 * Adds the set's registers as an OA config, unless the kernel has it. Like Mesa, never removes it.
 */
int oa_drm_add_config(const struct oa_drm *drm, const struct oa_program *program,
		      struct error *err);
/* Adds the config and opens a stream, which keeps the card awake until it is closed. */
int oa_drm_open_stream(const struct oa_drm *drm, const struct oa_program *program,
		       enum oa_format format, unsigned exponent, struct error *err);
void oa_drm_close_stream(struct oa_drm *drm, int stream);

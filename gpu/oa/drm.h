#pragma once

/*
 * Reaching a card through its driver. Each call holds the device only as long as it lasts, and is
 * made on the card's lane, so it fails if the driver takes too long.
 */

#include "gpu/card/card.h"
#include "gpu/oa/driver.h"

struct oa_drm {
	const struct oa_driver *driver;
	struct card *card;
	struct work_item closing;
	int closing_stream;
};

/* Completes a device whose chip and id are set. */
int oa_drm_query_device(const struct oa_drm *drm, struct oa_device *device, struct error *err);
/* Gives the kernel the set's registers, unless it has them. They stay for others, as Mesa's do. */
int oa_drm_add_config(const struct oa_drm *drm, const struct oa_program *program,
		      struct error *err);
/* Registers the set and returns a stream, which keeps the card awake until it is closed. */
int oa_drm_open_stream(const struct oa_drm *drm, const struct oa_program *program,
		       enum oa_format format, unsigned exponent, struct error *err);
void oa_drm_close_stream(struct oa_drm *drm, int stream);

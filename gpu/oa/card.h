#pragma once

/* Reaching a card through its driver. Each call holds the device only as long as it lasts. */

#include "gpu/oa/driver.h"

struct oa_card {
	const struct oa_driver *driver;
	unsigned number;
};

/* Touches only sysfs, which does not wake the card. */
bool oa_card_sleeps(const struct oa_card *card);
/* Completes a device whose chip and id are set. */
int oa_card_describe(const struct oa_card *card, struct oa_device *device, struct error *err);
/* Gives the kernel the set's registers, unless it has them. They stay for others, as Mesa's do. */
int oa_card_register(const struct oa_card *card, const struct oa_program *program,
		     struct error *err);
/* Registers the set and returns a stream, which keeps the card awake until it is closed. */
int oa_card_open_stream(const struct oa_card *card, const struct oa_program *program,
			enum oa_format format, unsigned exponent, struct error *err);

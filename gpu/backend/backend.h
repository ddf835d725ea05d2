#pragma once

/* Each back end is a way to measure a card, and adds nothing for a card of another kind. */

#include "gpu/card/card.h"

enum {
	MAX_GTS = 4 /* the parts of an Intel GPU that have their own clocks */
};

void attributes_add_meters(const struct card *card, struct catalogue *catalogue);
/* Reads one of the driver's numbers, and explains a failure. */
int attribute_read(uint64_t *number, const char *directory, const char *name, struct error *err);

void hwmon_add_meters(const struct card *card, struct catalogue *catalogue);

void mmio_add_meters(const struct card *card, struct catalogue *catalogue);
/* Sets `err` if the name is one of MMIO's, to say why this card has no such meter. */
bool mmio_explain_absence(const struct card *card, const char *name, struct error *err);

void nvidia_add_meters(const struct card *card, struct catalogue *catalogue);
/* Accepts NULL. */
void nvidia_destroy(struct nvidia *nvidia);

/* Fills in the card's `pmu`. */
void pmu_find(struct card *card);
void pmu_add_meters(const struct card *card, struct catalogue *catalogue);

#pragma once

/* The ways to measure a card. Each adds its meters only to the cards that it supports. */

#include "gpu/card/card.h"

enum {
	MAX_GTS = 4 /* a GT is a part of an Intel GPU with its own clock */
};

void attributes_add_meters(const struct card *card, struct catalogue *catalogue);
/* Explains errno, from a failed read of an attribute. */
int attribute_fail(const char *directory, const char *name, struct error *err);
/* Reads a sysfs attribute that holds one unsigned number. */
int attribute_read(uint64_t *number, const char *directory, const char *name, struct error *err);

void gpu_metrics_add_meters(const struct card *card, struct catalogue *catalogue);
void hwmon_add_meters(const struct card *card, struct catalogue *catalogue);
void intel_vram_add_meters(const struct card *card, struct catalogue *catalogue);
void rapl_add_meters(const struct card *card, struct catalogue *catalogue);

void mmio_add_meters(const struct card *card, struct catalogue *catalogue);
/* For an "mmio:" name on a card that is not polled, sets `err` to the reason and returns true. */
bool mmio_explain_absence(const struct card *card, const char *name, struct error *err);

void nvidia_add_meters(const struct card *card, struct catalogue *catalogue);
/* Sets the UUID if it is unknown and procfs has it. May block. Fails only on a shortage. */
int nvidia_find_uuid(struct card *card, struct error *err);
/* nvml_release for the card's own workqueue. The last user also frees the GPM samples. */
void nvidia_release(struct card *card);

/* Fills in the card's `pmu`. */
void pmu_set_name(struct card *card);
bool pmu_exists(const struct card *card);
void pmu_add_meters(const struct card *card, struct catalogue *catalogue);

#pragma once

/* What NVIDIA's meters share. All of it runs on the card's workqueue. */

#include "gpu/backend/backend.h"

/* A meter's `instance` is the id of a MIG GPU instance, or this. */
enum {
	WHOLE_CARD = MAX_GPU_INSTANCES
};

/* The state of every NVML meter starts with this. */
struct nvidia_state {
	bool acquired;
};

int nvidia_attach(struct meter_handle *handle, struct error *err);
void nvidia_detach(struct meter_handle *handle);
/* The NVML device of the meter's instance. */
int nvidia_device(const struct meter_handle *handle, void **device, struct error *err);
/* Adds the meter for the whole card, and as giN.NAME for each GPU instance that there can be. */
void nvidia_add_per_instance(struct catalogue *catalogue, struct meter model, const char *name);

void gpm_add_meters(struct catalogue *catalogue);
void gpm_free(struct card *card);
void xid_add_meters(struct catalogue *catalogue);

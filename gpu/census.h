#pragma once

/* The two ways to find a card's clients. Both run on the census's lane. */

#include "gpu/card.h"
#include "gpu/clients.h"
#include "gpu/nvml.h"

struct census {
	struct card *card;
	struct lane lane; /* not the card's, since a walk through /proc must not delay counters */
	struct nvml nvml;
	struct client_rows last; /* in order, with each row once */
	uint64_t clock_hz;	 /* of xe's cycles; 0 until it has been measured */
};

/* Adds a row with only the pid known. The pointer is valid until the next call. */
struct client_row *client_rows_add(struct client_rows *rows, pid_t pid, struct error *err);

/* A client appears once for each descriptor that leads to it. */
int census_take_drm(struct census *census, struct client_rows *rows, struct error *err);
int census_take_nvml(struct census *census, struct client_rows *rows, struct error *err);

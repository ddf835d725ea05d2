#pragma once

#include "gpu/card/clients.h"
#include "gpu/card/nvml.h"
#include "gpu/card/workqueue.h"

/* What a card remembers between two looks at its clients. */
struct client_scan {
	const struct card *card;
	struct workqueue
		queue; /* not the card's, since a walk through /proc must not delay counters */
	struct nvml nvml;
	struct client_rows last; /* in order, with each row once */
	uint64_t clock_hz;	 /* of xe's cycles; 0 until it has been measured */
};

void client_scan_init(struct client_scan *scan, const struct card *card);
/* False means that it is stuck in the driver, and still uses its card. */
bool client_scan_finish(struct client_scan *scan);

/* Adds a row with only the pid known. The pointer is valid until the next call. */
struct client_row *client_rows_add(struct client_rows *rows, pid_t pid, struct error *err);

/* Both run on the lane. A client appears once for each descriptor that leads to it. */
int client_scan_drm(struct client_scan *scan, struct client_rows *rows, struct error *err);
int client_scan_nvml(struct client_scan *scan, struct client_rows *rows, struct error *err);

#pragma once

/* The processes that use a GPU, from DRM's fdinfo or from NVML. */

#include "gpu/card/formats.h"
#include "gpu/card/nvml.h"
#include "gpu/card/workqueue.h"
#include "pmc/base/array.h"
#include "pmc/source.h"

#define CLIENT_UNKNOWN UINT64_MAX

enum {
	MAX_NVML_PROCESSES = 1 << 16
};

/* One client's use of one class of engine. Any number but the pid may be CLIENT_UNKNOWN. */
struct client_row {
	pid_t pid;
	uint64_t client;
	char engine[MAX_DRM_NAME + 1]; /* "" for a client that has used none */
	uint64_t busy_ns, capacity;
	uint64_t memory, vram, system_memory; /* the whole client's */
	uint64_t load;			      /* in percent; NVML's substitute for busy_ns */
	uint64_t gpu_instance;		      /* under MIG */
	char comm[64];
};

struct client_rows {
	struct client_row *rows; /* to be freed */
	size_t count;
};

/* Lists the clients that the caller may see, sorted by client and engine. May block. */
int gpu_clients(struct source *source, const struct caller *caller, struct client_rows *rows,
		struct error *err);

/* State kept between two scans of a card's clients. */
struct client_scan {
	struct workqueue queue; /* separate, so that a walk through /proc delays no counter */
	struct nvml nvml;
	struct client_rows last; /* the previous scan, sorted and without duplicates */
	uint64_t clock_hz;	 /* of xe's cycles; 0 until it has been measured */
};

struct card;

/* Adds a row with only the pid known. The pointer is valid until the next call. */
static inline struct client_row *client_rows_add(struct client_rows *rows, pid_t pid,
						 struct error *err)
{
	struct client_row *grown = array_grow(rows->rows, rows->count, sizeof(*grown));

	if (!grown) {
		(void)fail_memory(err);
		return NULL;
	}
	rows->rows = grown;
	grown[rows->count] = (struct client_row){ .pid = pid,
						  .client = CLIENT_UNKNOWN,
						  .busy_ns = CLIENT_UNKNOWN,
						  .capacity = CLIENT_UNKNOWN,
						  .memory = CLIENT_UNKNOWN,
						  .vram = CLIENT_UNKNOWN,
						  .system_memory = CLIENT_UNKNOWN,
						  .load = CLIENT_UNKNOWN,
						  .gpu_instance = CLIENT_UNKNOWN };
	return &grown[rows->count++];
}

/* Both run on the scan's workqueue. A DRM client appears once for each descriptor of it. */
int client_scan_drm(struct card *card, struct client_rows *rows, struct error *err);
int client_scan_nvml(struct card *card, struct client_rows *rows, struct error *err);

#pragma once

/* Who is using a GPU. */

#include "gpu/card/formats.h"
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
	uint64_t memory; /* the whole client's */
	char comm[64];
};

struct client_rows {
	struct client_row *rows; /* to be freed */
	size_t count;
};

/* The clients that the caller may see, each once, by client and engine. May block. */
int gpu_clients(struct source *source, const struct caller *caller, struct client_rows *rows,
		struct error *err);

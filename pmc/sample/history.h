#pragma once

/*
 * What processes did while a bank sampled, as notes in roughly time order. It only ever grows, so
 * a reader that knows how many there were needs no lock.
 */

#include "pmc/sample/dso.h"

enum {
	COMM_SIZE = 16
};

struct mapping {
	uint64_t start, end, offset;
	uint64_t wall_ns; /* a file that changed after this is not the one that was mapped */
	const struct dso *dso;
};

enum sideband_kind {
	SIDEBAND_FORK,
	SIDEBAND_EXEC, /* a name, and an empty address space */
	SIDEBAND_COMM,
	SIDEBAND_MAP,
	SIDEBAND_GAP, /* notes were lost, so nothing earlier can be trusted */
};

struct sideband {
	uint64_t time_ns;
	uint32_t order; /* in the history */
	enum sideband_kind kind;
	pid_t pid, tid;
	union {
		struct {
			pid_t pid, tid;
		} parent;
		char comm[COMM_SIZE];
		struct mapping mapping;
	};
};

struct history {
	atomic_uint references;
	atomic_uint incomplete_loads; /* of its programs' symbols, by any reader */
	struct sideband_block *first;
	/* The rest is the writer's alone. */
	struct sideband_block *last;
	size_t count;
	struct dsos dsos;
};

/* A position in a history; all zeroes is its start. */
struct bookmark {
	const struct sideband_block *block;
	size_t index;
};

struct history *history_create(void);
/* Both accept NULL. */
struct history *history_ref(struct history *history);
void history_unref(struct history *history);

bool history_add(struct history *history, const struct sideband *sideband);
uint64_t history_bytes(const struct history *history);
/* The note at the bookmark, which must exist, and which the bookmark moves past. */
const struct sideband *history_next(const struct history *history, struct bookmark *bookmark);

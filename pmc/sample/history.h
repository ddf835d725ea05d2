#pragma once

/*
 * The sideband records (fork, exec, comm, mmap) from while a bank sampled, in rough time order. It
 * is append-only, so a reader that took the count under the recorder's lock needs no lock
 * afterwards.
 */

#include "pmc/sample/cgroup_names.h"
#include "pmc/sample/dso.h"

enum {
	COMM_SIZE = 16
};

struct mapping {
	uint64_t start, end, offset;
	uint64_t wall_ns; /* CLOCK_REALTIME; a file that changed later is not the mapped one */
	const struct dso *dso;
};

enum sideband_kind {
	SIDEBAND_FORK,
	SIDEBAND_EXEC, /* a new comm, and an empty address space */
	SIDEBAND_COMM,
	SIDEBAND_MAP,
	SIDEBAND_GAP, /* records were lost, so all earlier state is invalid */
};

struct sideband {
	uint64_t time_ns;
	uint32_t order; /* the index in the history, which breaks ties in time */
	enum sideband_kind kind;
	pid_t pid, tid;
	union {
		struct {
			struct {
				pid_t pid, tid;
			} parent;
			const struct dso *jit; /* the new process's, if its parent has one */
		};
		char comm[COMM_SIZE];
		struct mapping mapping;
	};
};

struct history {
	atomic_uint references;
	atomic_uint incomplete_loads; /* symbol loads worth a retry, by any reader */
	struct sideband_block *first;
	struct cgroup_names cgroups;
	struct history *heir; /* a reference to the one that has taken over the dsos, or NULL */
	/* The rest is guarded by the recorder's lock. */
	struct sideband_block *last;
	size_t count;
	struct dsos dsos;
};

/* A position in a history; all zeroes is its start. */
struct history_pos {
	const struct sideband_block *block;
	size_t index;
};

struct history *history_create(void);
/* Both accept NULL. */
struct history *history_ref(struct history *history);
void history_unref(struct history *history);

/* A new history that takes over this one's dsos, or NULL. */
struct history *history_bequeath(struct history *history);

bool history_add(struct history *history, const struct sideband *sideband);
/* Loading needs an empty history. */
void history_transfer(struct state_io *io, struct history *history);
uint64_t history_bytes(const struct history *history);
/* Returns the record at `pos`, which must exist, and advances `pos`. */
const struct sideband *history_next(const struct history *history, struct history_pos *pos);

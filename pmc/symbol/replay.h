#pragma once

/* Plays a history forward, to tell each thread's name and mappings at the time of a sample. */

#include "pmc/sample/history.h"

/* A process's mappings at some time. Processes share one until they differ; 0 is empty. */
typedef uint32_t space_id;

/* As much of a mapping, around some address, as no newer one covers. */
struct piece {
	const struct mapping *mapping; /* NULL if it is not known */
	uint64_t start, end;
};

/* The history may be NULL, and gets a reference. Here and below, failure means no memory. */
struct replay *replay_create(struct history *history);
/* Accepts NULL. */
void replay_destroy(struct replay *replay);
uint64_t replay_bytes(const struct replay *replay);

/* The history now has this many notes. */
bool replay_extend(struct replay *replay, size_t sideband_count);
bool replay_advance(struct replay *replay, uint64_t time_ns);

/* NULL if it is not known. Names and mappings last as long as the history. */
const char *replay_comm(const struct replay *replay, pid_t tid);
space_id replay_space(const struct replay *replay, pid_t pid);
struct piece replay_find(struct replay *replay, space_id space, uint64_t address);

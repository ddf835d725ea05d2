#pragma once

/* Replays a history, to find each thread's comm and mappings at the time of a sample. */

#include "pmc/sample/history.h"

/* One state of an address space. A child shares its parent's until either maps; 0 is empty. */
typedef uint32_t space_id;

/* The part of a mapping, around some address, that no newer mapping covers. */
struct map_range {
	const struct mapping *mapping; /* NULL if it is not known */
	uint64_t start, end;
	/* The process's own JIT dso, if it inherited its address space, and with it the mapping's.
	 */
	const struct dso *heir;
};

/* Takes a reference to the history, which may be NULL. In this file, failure means no memory. */
struct replay *replay_create(struct history *history);
/* Accepts NULL. */
void replay_destroy(struct replay *replay);
uint64_t replay_bytes(const struct replay *replay);

/* Queues the history's records up to this count, for replay_advance to apply. */
bool replay_extend(struct replay *replay, size_t sideband_count);
bool replay_advance(struct replay *replay, uint64_t time_ns);

/* NULL if unknown. Names and mappings stay valid as long as the history. */
const char *replay_comm(const struct replay *replay, pid_t tid);
space_id replay_space(const struct replay *replay, pid_t pid);
/* The same as of an earlier time, though not before the process was forked. */
space_id replay_space_at(const struct replay *replay, pid_t pid, uint64_t time_ns);
struct map_range replay_find(struct replay *replay, space_id space, uint64_t address);

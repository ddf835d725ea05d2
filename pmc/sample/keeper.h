#pragma once

/*
 * The keeper reads each file as soon as it has a sample, and keeps what it finds in the dso, so
 * that nothing that later happens to the file matters. It also has unwinding rules read for the
 * backlog. Its thread runs only while there is work. Hold the recorder's lock.
 */

#include "pmc/sample/replay.h"
#include "pmc/sample/rule_cache.h"

#include <pthread.h>

struct recorder;

struct keeper {
	struct dso *first, *last; /* the queue, of the tracker's history */
	uint64_t queued, done;	  /* how many so far */
	struct rule_cache rules;
	uint64_t clears; /* how many so far */
	/* The last sample's address space, and some of its ranges whose files are kept. */
	struct kept_ranges {
		const struct history *history;
		size_t sideband_count;
		pid_t pid;
		uint64_t from_ns; /* NEVER if the space has changed since that sample */
		space_id space;
		unsigned next;
		struct map_range ranges[4];
	} known;
	bool running;
	pthread_cond_t progress;
	/* The thread's own while it runs. */
	struct parser forker;
	struct cfi_reader cfi;
	uint64_t cfi_clears; /* `clears`, when it was given its files */
};

void keeper_init(struct keeper *keeper);
/* Call before the history is dropped. */
void keeper_clear(struct keeper *keeper);
void keeper_destroy(struct keeper *keeper);

/* These queue the files that a sample's frames lie in, or one of them. */
void keeper_note_sample(struct recorder *recorder, const struct sample *sample);
void keeper_note_range(struct recorder *recorder, const struct map_range *range,
		       const struct sample *sample);
/* Closes the interim handles that no sample can need now. Returns whether more will go. */
bool keeper_release_interims(struct recorder *recorder);
/* Starts the thread if there is work. After a failure, the next call tries again. */
void keeper_start(struct recorder *recorder);
/* The same, but rules may wait for more to be wanted. Returns whether to call it again soon. */
bool keeper_start_when_due(struct recorder *recorder);
/*
 * Drops the lock until the present queue is done, for CALLER_TIME_LIMIT_S at most, and the present
 * backlog, for MAX_UNWIND_WAIT_S at most, but not past the deadline.
 */
void keeper_await(struct recorder *recorder, uint64_t deadline_ns);
/* Queues the files that were in an earlier daemon's queue. */
void keeper_adopt_queue(struct recorder *recorder);

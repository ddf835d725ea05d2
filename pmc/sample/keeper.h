#pragma once

/*
 * The keeper reads each file as soon as it has a sample, and keeps what it finds in the dso, so
 * that nothing that later happens to the file matters. Its thread runs only while there is work.
 * Hold the recorder's lock.
 */

#include "pmc/sample/dso.h"
#include "pmc/sample/sample_log.h"

#include <pthread.h>

struct recorder;

struct keeper {
	struct dso *first, *last; /* the queue, of the tracker's history */
	uint64_t queued, done;	  /* how many so far */
	bool running;
	pthread_cond_t progress;
};

void keeper_init(struct keeper *keeper);
/* Call before the history is dropped. */
void keeper_clear(struct keeper *keeper);
void keeper_destroy(struct keeper *keeper);

/* Queues the files that the sample's frames lie in. */
void keeper_note_sample(struct recorder *recorder, const struct sample *sample);
/* Starts the thread if there is work. After a failure, the next call tries again. */
void keeper_start(struct recorder *recorder);
/* Drops the lock until what is queued now has been done, or for CALLER_TIME_LIMIT_S at most. */
void keeper_await(struct recorder *recorder);

#pragma once

/*
 * A wait's stack is sampled when the task leaves its CPU, and its length is known only at the end.
 * This holds each start until then. Hold the recorder's lock.
 */

#include "pmc/base/pairmap.h"
#include "pmc/sample/backlog.h"

/* All zeroes is empty. */
struct open_waits {
	struct pairmap by_thread; /* of struct open_wait *, which is NULL once the wait has ended */
	size_t count, bytes;
};

/* Takes a sample of a wait event. The records of all CPUs must come in time order. */
void waits_add(struct open_waits *waits, struct recorder *recorder,
	       const struct destination *destination, const struct perf_event_header *record,
	       const struct perf_event_attr *attr);
/* A stack is unwound first, so that only its frames are saved. */
void waits_transfer(struct state_io *io, struct open_waits *waits, struct recorder *recorder);
void waits_free(struct open_waits *waits);

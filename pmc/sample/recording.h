#pragma once

#include "pmc/base/timer.h"
#include "pmc/sample/history.h"
#include "pmc/sample/recorder.h"
#include "pmc/sample/sample_log.h"

/* How late a sample can arrive: a vCPU can be preempted between its timestamp and the ring. */
#define SETTLING_NS (50 * NS_PER_MS)

/* A snapshot of a recorder. It refers to the logs, so it outlives a reset. All zeroes is empty. */
struct recording {
	struct span *spans;
	size_t span_count;
	struct history *history;
	size_t sideband_count;
	uint64_t settled_ns; /* every sample from before this time has arrived */
	struct sample_totals totals;
};

/* These accept NULL, for a bank that has never sampled. A snapshot waits for the keeper. */
int recorder_snapshot(struct recorder *recorder, struct recording *recording, struct error *err);
/* Changes with the samples, and after each incomplete load of symbols, so that it is retried. */
uint64_t recorder_version(struct recorder *recorder);
/* Whether samples can still arrive. */
bool recorder_is_live(struct recorder *recorder);

/*
 * A consumer empties the recorder with recorder_take. Its timer runs long before a buffer is full,
 * and buffers are then at least `min_bytes`. NULL ends that, and discards what was not taken.
 */
void recorder_set_consumer(struct recorder *recorder, struct timer *timer, uint64_t min_bytes);
/*
 * Moves the samples to a recording, and says which slots were reset since the last call. Now and
 * then the recorder starts a new history, so as to forget exited processes. It sets `is_renewed` if
 * that forgets the programs too.
 */
int recorder_take(struct recorder *recorder, struct recording *recording, bool was_reset[MAX_SLOTS],
		  bool *is_renewed, struct error *err);

void recording_free(struct recording *recording);

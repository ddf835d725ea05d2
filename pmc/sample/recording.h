#pragma once

#include "pmc/sample/history.h"
#include "pmc/sample/recorder.h"
#include "pmc/sample/sample_log.h"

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

void recording_free(struct recording *recording);

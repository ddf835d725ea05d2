#pragma once

#include "pmc/sample/history.h"
#include "pmc/sample/recorder.h"
#include "pmc/sample/sample_log.h"

/* A bank's samples at one moment. It copies none, and outlives a reset. All zeroes is empty. */
struct recording {
	struct span *spans;
	size_t span_count;
	struct history *history;
	size_t sideband_count;
	uint64_t settled_ns; /* no sample from before this is still to come */
	struct sample_totals totals;
};

/* These accept NULL, for a bank that has never sampled. */
int recorder_snapshot(struct recorder *recorder, struct recording *recording, struct error *err);
/* Differs whenever the samples do. */
uint64_t recorder_version(struct recorder *recorder);
/* 0 while more samples can come. Otherwise a number that stays the same until they can again. */
uint64_t recorder_pause(struct recorder *recorder);

void recording_free(struct recording *recording);

#pragma once

#include "fs/profile/samples.h"

/*
 * Synthesizes the PERF_RECORD_COMM, MMAP2 and LOST_SAMPLES records of perf.data. They cover only
 * the threads and mappings that were sampled, although the history has others.
 */
int perf_synthesize(struct samples *samples, struct text *out, uint64_t max_bytes,
		    struct error *err);

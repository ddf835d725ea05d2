#pragma once

/* A file that i915-perf-recorder wrote. */

#include "gpu/oa/device.h"
#include "gpu/oa/report.h"
#include "gpu/oa/sets.h"

#include <sys/types.h>

struct oa_recording {
	int fd;
	off_t size;
	struct oa_device device;
	char set[256], uuid[40];
	struct oa_span whole; /* all but its gaps */
	uint64_t gap_ticks;
};

/* A place in a recording. Set `recording` and zero the rest. */
struct oa_recording_reader {
	const struct oa_recording *recording;
	struct oa_decoder decoder;
	off_t offset;	    /* of the next record */
	size_t start, held; /* where that is in the buffer, and how much follows */
	uint8_t buffer[UINT16_MAX + 1];
};

/* Checks the whole file, and adds it up. */
struct oa_recording *oa_recording_open(const char *path, struct error *err);
/* Accepts NULL. */
void oa_recording_close(struct oa_recording *recording);
/* Report ticks in the unit that i915-perf-reader divides by the recorded frequency. */
uint64_t oa_recording_ticks(const struct oa_recording *recording, uint64_t ticks);
/* Returns 1 with the next step, 0 at the end, or -1. */
int oa_recording_next(struct oa_recording_reader *reader, struct oa_span *delta, struct error *err);

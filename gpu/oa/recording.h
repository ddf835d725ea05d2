#pragma once

/* Reads the files that IGT's i915-perf-recorder writes. */

#include "gpu/oa/device.h"
#include "gpu/oa/report.h"
#include "gpu/oa/sets.h"

#include <sys/types.h>

struct oa_recording {
	int fd;
	off_t size;
	struct oa_device device;
	char set[256], uuid[40];
	struct oa_span whole; /* the sum of everything but the gaps */
	uint64_t gap_ticks;
};

/* A position in a recording. Set `recording` and zero the rest. */
struct oa_recording_reader {
	const struct oa_recording *recording;
	struct oa_decoder decoder;
	off_t offset; /* of the next record */
	size_t start; /* of that record, in `buffer` */
	size_t held;  /* bytes that have been read into `buffer`, from `start` on */
	uint8_t buffer[UINT16_MAX + 1];
};

/* Validates the whole file, and fills in `whole`. */
struct oa_recording *oa_recording_open(const char *path, struct error *err);
/* Accepts NULL. */
void oa_recording_close(struct oa_recording *recording);
/*
 * Converts report ticks to the recorded frequency. i915-perf-reader halves them from Alchemist on.
 */
uint64_t oa_recording_ticks(const struct oa_recording *recording, uint64_t ticks);
/* Returns 1 with the next delta, 0 at the end, or -1. */
int oa_recording_next(struct oa_recording_reader *reader, struct oa_span *delta, struct error *err);

#pragma once

/* Decodes OA reports, whose counters wrap, into the deltas between consecutive reports. */

#include "gpu/oa/chip.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	OA_REPORT_BYTES = 256
};

/* Indices into a span's `sums`. */
enum {
	OA_TIME,
	OA_CLOCK,
	OA_A,
	OA_B = OA_A + 45,
	OA_C = OA_B + 8,
	OA_SUMS = OA_C + 8,
};

/* struct drm_i915_perf_record_header, which starts each record of a stream or recording. */
struct oa_record_header {
	uint32_t type;
	uint16_t pad;
	uint16_t size; /* with the header */
};

enum oa_record_type {
	OA_RECORD_REPORT = 1,
	OA_RECORD_REPORT_LOST = 2, /* the counters kept running, so no counts are lost */
	OA_RECORD_BUFFER_LOST = 3,
};

/* The counter deltas over a period of GPU time. */
struct oa_span {
	uint64_t sums[OA_SUMS];
	uint64_t lost; /* the number of loss records in it */
	uint32_t context;
	bool context_ends; /* another context follows */
	bool gap;	   /* only its length, sums[OA_TIME], is known */
};

/* Set `chip` and zero the rest. */
struct oa_decoder {
	const struct oa_chip *chip;
	uint64_t longest_ticks; /* if set, reports that are further apart have a gap between them */
	uint8_t previous[OA_REPORT_BYTES];
	uint64_t lost;
	bool has_previous, in_gap;
};

/*
 * Decodes the next record; `payload` is read only for OA_RECORD_REPORT. Returns true if it has set
 * `delta` to the span since the previous report.
 */
bool oa_decode(struct oa_decoder *decoder, uint32_t type, const uint8_t *payload,
	       struct oa_span *delta);
/* Returns true, with a gap of zero length, if loss records followed the last report. */
bool oa_decode_end(struct oa_decoder *decoder, struct oa_span *delta);

void oa_span_extend(struct oa_span *span, const struct oa_span *delta);
/* Whether any sum exceeds its counter's width, so that last minus first report would be wrong. */
bool oa_span_wraps(const struct oa_span *span, const struct oa_chip *chip);
unsigned oa_a_counters(const struct oa_chip *chip);
/* A lower bound on the time that any of the chip's counters takes to wrap. */
uint64_t oa_min_wrap_ns(const struct oa_chip *chip);

#pragma once

/* Turns the hardware's reports, which hold counters that wrap, into what happened between them. */

#include "gpu/oa/chip.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	OA_REPORT_BYTES = 256
};

/* Where each of a report's counters is among a span's sums. */
enum {
	OA_TIME,
	OA_CLOCK,
	OA_A,
	OA_B = OA_A + 45,
	OA_C = OA_B + 8,
	OA_SUMS = OA_C + 8,
};

/* i915's streams and recordings are made of records that start with this. */
struct oa_record_header {
	uint32_t type;
	uint16_t pad;
	uint16_t size; /* with the header */
};

enum oa_record_type {
	OA_RECORD_REPORT = 1,
	OA_RECORD_REPORT_LOST = 2, /* the counters ran on, so the next report makes up for it */
	OA_RECORD_BUFFER_LOST = 3,
};

/* A stretch of the GPU's time. */
struct oa_span {
	uint64_t sums[OA_SUMS];
	uint64_t lost; /* how often reports were lost in it */
	uint32_t context;
	bool context_ends; /* another context follows */
	bool gap;	   /* nothing is known of it but its length, sums[OA_TIME] */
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
 * Takes the next record, whose payload matters only if it is a report. Returns whether that
 * completes a step: the span since the report before.
 */
bool oa_decode(struct oa_decoder *decoder, uint32_t type, const uint8_t *payload,
	       struct oa_span *delta);
/* Returns whether losses followed the last report, as a gap of no length. */
bool oa_decode_end(struct oa_decoder *decoder, struct oa_span *delta);

void oa_span_extend(struct oa_span *span, const struct oa_span *delta);
/* Whether any counter went all the way round, so that the span's two ends would not tell it. */
bool oa_span_wraps(const struct oa_span *span, const struct oa_chip *chip);
unsigned oa_a_counters(const struct oa_chip *chip);
/* A time within which none of the chip's counters can go all the way round. */
uint64_t oa_min_wrap_ns(const struct oa_chip *chip);

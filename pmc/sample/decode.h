#pragma once

/* The kernel's record of a sample: which fields are asked for, and how they are read. */

#include "pmc/sample/sample_log.h"

union sample_buffer {
	struct sample sample;
	char bytes[sizeof(struct sample) + MAX_DEPTH * sizeof(uint64_t)];
};

uint64_t decode_sample_type(bool at_frequency, bool stack);
/* The record comes from an event with this attribute, whose sample_type is from above. */
void decode_sample(union sample_buffer *buffer, const struct perf_event_header *record,
		   const struct perf_event_attr *attr);

#pragma once

/* PERF_RECORD_SAMPLE: the sample_type that is requested, and decoding into struct sample. */

#include "pmc/config.h"
#include "pmc/sample/unwind.h"

union sample_buffer {
	struct sample sample;
	char bytes[sizeof(struct sample) + MAX_DEPTH * sizeof(uint64_t)];
};

/* Whether the number of samples should equal the event's count. */
bool samples_each_event(const struct perf_event_attr *attr);
/* Whether it is one of the wait events, whose samples have PERF_SAMPLE_RAW. */
bool samples_waits(const struct perf_event_attr *attr);
/* The PERF_SAMPLE_RAW data of such a sample. It is not aligned. */
const void *decode_raw(const struct perf_event_header *record, const struct perf_event_attr *attr);
uint64_t decode_sample_type(bool at_frequency, enum stack_mode stack);
/*
 * `attr` is the sampled event's, with a sample_type from decode_sample_type. Returns whether there
 * is a stack to unwind, which then points into the record.
 */
bool decode_sample(union sample_buffer *buffer, struct user_stack *stack,
		   const struct perf_event_header *record, const struct perf_event_attr *attr);
/* The id of the sampled task's cgroup, or 0. */
uint64_t decode_cgroup(const struct perf_event_header *record, const struct perf_event_attr *attr);

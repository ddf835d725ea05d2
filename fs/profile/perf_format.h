#pragma once

/*
 * The parts of perf's file format that perf.data uses. Linux describes it in
 * tools/perf/Documentation/perf.data-file-format.txt and linux/perf_event.h.
 */

#include "pmc/base/text.h"
#include "pmc/elf/binary.h"
#include "pmc/sample/sample_log.h"

#define PERF_FILE_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" */

enum {
	PERF_RECORD_FINISHED_ROUND = 68,
};

#define PERF_FILE_SAMPLE_TYPE                                                                      \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |            \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

struct perf_section {
	uint64_t offset, size;
};

struct perf_file_header {
	uint64_t magic, size, attr_size;
	struct perf_section attrs, data, unused;
	uint64_t features[4];
};

struct perf_file_attr {
	struct perf_event_attr attr;
	struct perf_section ids;
};

struct perf_sample_record {
	struct perf_event_header header;
	uint64_t id, address;
	pid_t pid, tid;
	uint64_t time_ns;
	uint32_t cpu, unused;
	uint64_t period;
	uint64_t chain_length; /* this and the chain are present with PERF_SAMPLE_CALLCHAIN */
	uint64_t chain[MAX_DEPTH + 2];
};

/* The trailer that sample_id_all adds to every record except PERF_RECORD_SAMPLE. */
struct perf_sample_id {
	pid_t pid, tid;
	uint64_t time_ns;
	uint32_t cpu, unused;
	uint64_t id;
};

/* PERF_RECORD_COMM and PERF_RECORD_MMAP2, between the header and the name. */
struct perf_comm_body {
	pid_t pid, tid;
};

struct perf_mmap2_body {
	pid_t pid, tid;
	uint64_t start, length, offset;
	uint8_t build_id_size, unused[3];
	uint8_t build_id[MAX_BUILD_ID];
	uint32_t protection, flags;
};

static inline uint64_t perf_id_of(unsigned slot)
{
	return slot + 1;
}

/* A string is padded with at least one NUL to a multiple of 8 bytes. */
static inline size_t perf_string_size(const char *string)
{
	return strlen(string) / 8 * 8 + 8;
}

static inline void perf_add_string(struct text *out, const char *string)
{
	text_add(out, string);
	text_append(out, &(uint64_t){ 0 }, perf_string_size(string) - strlen(string));
}

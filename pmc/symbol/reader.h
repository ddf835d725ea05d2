#pragma once

/* Merges a recording's sample logs into time order. Readers share no mutable state. */

#include "pmc/base/pairmap.h"
#include "pmc/sample/recording.h"
#include "pmc/sample/replay.h"

/* A sample or a loss. */
struct reader_entry {
	const struct sample_log *log;
	uint64_t time_ns;
	uint64_t lost; /* if this is not 0, the rest is unset */
	const struct sample *sample;
	const char *comm; /* the thread's name, or ":TID"; valid until the next entry */
	space_id space;
	bool is_too_late; /* it came in a later recording than records that may have renamed its
			     thread */
};

/* One address of a sample. */
struct frame {
	enum frame_kind {
		FRAME_USER,
		FRAME_KERNEL,
		FRAME_GUEST,
		FRAME_TRUNCATED, /* stands for callers that could not be found */
	} kind;
	uint64_t address;	/* inside the sampled instruction, or a caller's call */
	struct map_range range; /* for FRAME_USER */
};

struct sample_reader {
	const struct history *history;
	struct replay *replay;
	struct pairmap cursors; /* by sample_log.serial */
	struct log_head *heap;	/* a min-heap by time */
	size_t heap_count;
	uint64_t time_ns;
	char unnamed[COMM_SIZE];
};

void reader_init(struct sample_reader *reader);
void reader_free(struct sample_reader *reader);
/* Drops the reference to the history, but keeps the cursors for the next reader_load. */
void reader_release(struct sample_reader *reader);
/*
 * Continues in a newer recording of the same bank, with a new replay if the history was replaced.
 * The recording must stay valid while reader_next is called on it.
 */
int reader_load(struct sample_reader *reader, const struct recording *recording, struct error *err);
/* Returns 1, 0 if no entry is left up to `until_ns`, or -1. */
int reader_next(struct sample_reader *reader, uint64_t until_ns, struct reader_entry *entry,
		struct error *err);
struct frame reader_frame(struct sample_reader *reader, const struct reader_entry *entry,
			  unsigned index);

#pragma once

/* Reads a recording's lanes as one sequence in time order. Readers share nothing that changes. */

#include "pmc/base/pairmap.h"
#include "pmc/sample/recording.h"
#include "pmc/symbol/replay.h"

/* A sample or a loss. */
struct reader_entry {
	const struct sample_log *log;
	uint64_t time_ns;
	uint64_t lost; /* if this is not 0, the rest is unset */
	const struct sample *sample;
	const char *comm; /* the thread's name, or ":TID"; valid until the next entry */
	space_id space;
};

/* One address of a sample. */
struct frame {
	enum frame_kind {
		FRAME_USER,
		FRAME_KERNEL,
		FRAME_GUEST,
	} kind;
	uint64_t address;   /* within the instruction, or the call, that was running */
	struct piece piece; /* of a user's frame */
};

struct sample_reader {
	const struct history *history;
	struct replay *replay;
	struct pairmap cursors; /* by the lane's serial */
	struct head *heap;
	size_t heap_count;
	uint64_t time_ns;
	char unnamed[COMM_SIZE];
};

void reader_init(struct sample_reader *reader);
void reader_free(struct sample_reader *reader);
/* Lets go of the history, and keeps its place in the lanes for the next load. */
void reader_release(struct sample_reader *reader);
/*
 * Goes on in a newer recording of the same bank, or starts again if its history is another.
 * The recording must last until the last call of reader_next before the next load.
 */
int reader_load(struct sample_reader *reader, const struct recording *recording, struct error *err);
/* Returns 1, or 0 if nothing is left from `until_ns` or earlier. */
int reader_next(struct sample_reader *reader, uint64_t until_ns, struct reader_entry *entry,
		struct error *err);
struct frame reader_frame(struct sample_reader *reader, const struct reader_entry *entry,
			  unsigned index);

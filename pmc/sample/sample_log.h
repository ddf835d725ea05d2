#pragma once

/* A sample log holds one slot's samples from one CPU, in time order. It is append-only. */

#include "pmc/base/state.h"
#include "pmc/event/event.h"
#include "pmc/sample/limits.h"

#include <sys/types.h>

#define MAX_PERIOD ((UINT64_C(1) << 42) - 1)
/* The last frame of a stack that was cut short. A call chain has no address this high. */
#define TRUNCATED_FRAME (UINT64_MAX - 1)

/* For a sample's pid or tid. A task that has been reaped has -1. */
#define SHORT_ID(id) ((id) < 0 ? -1 : 0x7fffff & (id))

struct sample {
	uint64_t time_ns;
	int64_t pid : 24, tid : 24; /* PID_MAX_LIMIT is 2^22 */
	uint64_t cgroup : 16;	    /* in the history's cgroup_names */
	uint64_t period : 42;
	uint64_t depth : 10;	    /* at least 1 */
	uint64_t kernel_depth : 10; /* how many leading frames are kernel or guest */
	uint64_t in_guest : 1;
	uint64_t is_loss : 1; /* a loss record: frames[0] is the log's total of losses so far */
	uint64_t frames[];    /* innermost first */
};

/* The slot and event that a log's samples come from. */
struct sample_source {
	unsigned slot;
	char event[MAX_EVENT_NAME + 1];
	struct perf_event_attr attr;
};

/* A position in a log; all zeroes is its start. */
struct sample_pos {
	const struct chunk *chunk;
	size_t offset;
};

/* A log's contents at one moment. Reading them needs no lock. */
struct span {
	struct sample_log *log;
	struct sample_pos end;
	uint64_t samples, lost;
	uint64_t loss_ns; /* when the losses after the last record began */
	bool has_stacks;
};

struct sample_log {
	atomic_uint references;
	uint64_t serial; /* unique in the daemon's lifetime */
	struct sample_source source;
	int cpu;
	uint64_t wall_offset_ns; /* clock_wall_offset_ns() at creation */
	struct chunk *first;
	/* The rest is guarded by the recorder's lock. */
	struct chunk *last;
	struct span now;
	uint64_t bytes, last_ns;
	uint64_t marked_lost; /* the total in the latest loss record */
};

/* CLOCK_REALTIME minus CLOCK_MONOTONIC, exactly. */
uint64_t clock_wall_offset_ns(void);

struct sample_log *sample_log_create(const struct sample_source *source, int cpu);
void sample_log_unref(struct sample_log *log);
/* Appends a copy. False if the log would exceed `max_bytes`, or without memory. */
bool sample_log_add(struct sample_log *log, const struct sample *sample, uint64_t max_bytes);
void sample_log_lose(struct sample_log *log, uint64_t count, uint64_t time_ns);
/* `sample` has room for MAX_DEPTH frames when it is loaded. */
void sample_transfer(struct state_io *io, struct sample *sample);
/* Its records. Loading needs an empty log. */
void sample_log_transfer(struct state_io *io, struct sample_log *log);

/* The span holds a reference to the log. */
struct span sample_log_span(struct sample_log *log);
/*
 * A span keeps its whole log alive, including later samples. This moves it to a private log that
 * shares the full chunks and copies the last one, and adds those sizes to the two sums. False means
 * no memory.
 */
bool span_detach(struct span *span, uint64_t *shared_bytes, uint64_t *copied_bytes);
/* Returns the record at `pos` and advances `pos`, or returns NULL at the end. */
const struct sample *span_next(const struct span *span, struct sample_pos *pos);

/* Subtracts 1 from a return address, which can lie past the end of the calling function. */
static inline uint64_t sample_address(const struct sample *sample, unsigned index)
{
	return sample->frames[index] - (index != 0 && index != sample->kernel_depth);
}

static inline bool sample_is_truncated(const struct sample *sample)
{
	return sample->depth > 1 && sample->frames[sample->depth - 1] == TRUNCATED_FRAME;
}

static inline size_t sample_size(unsigned depth)
{
	return sizeof(struct sample) + depth * sizeof(uint64_t);
}

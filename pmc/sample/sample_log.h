#pragma once

/* A lane holds one slot's samples from one CPU, in time order. It only ever grows. */

#include "pmc/event/event.h"
#include "pmc/sample/limits.h"

#include <sys/types.h>

#define MAX_PERIOD ((UINT64_C(1) << 42) - 1)

struct sample {
	uint64_t time_ns;
	pid_t pid, tid;
	uint64_t period : 42;
	uint64_t depth : 10;	    /* at least 1 */
	uint64_t kernel_depth : 10; /* how many of the frames are not the process's own */
	uint64_t in_guest : 1;
	uint64_t is_loss : 1; /* not a sample: frames[0] is how many the lane had lost by then */
	uint64_t frames[];    /* innermost first */
};

/* What a lane's samples are samples of. */
struct sample_source {
	unsigned slot;
	char event[MAX_EVENT_NAME + 1];
	struct perf_event_attr attr;
};

/* A position in a lane; all zeroes is its start. */
struct sample_pos {
	const struct chunk *chunk;
	size_t offset;
};

/* What a lane held at one moment. Reading it takes no lock. */
struct span {
	struct sample_log *log;
	struct sample_pos end;
	uint64_t samples, lost;
	uint64_t loss_ns; /* when the losses after the last record began */
	bool has_stacks;
};

struct sample_log {
	atomic_uint references;
	uint64_t serial; /* never used again */
	struct sample_source source;
	int cpu;
	uint64_t wall_offset_ns; /* clock_wall_offset_ns() when it began */
	struct chunk *first;
	/* The rest is the writer's alone. */
	struct chunk *last;
	struct span now;
	uint64_t bytes, last_ns;
	uint64_t marked_lost; /* what the latest loss record says */
};

/* CLOCK_REALTIME less CLOCK_MONOTONIC, exactly. */
uint64_t clock_wall_offset_ns(void);

struct sample_log *sample_log_create(const struct sample_source *source, int cpu);
void sample_log_unref(struct sample_log *log);
/* Stores a copy, unless the lane would then exceed `max_bytes`. */
bool sample_log_add(struct sample_log *log, const struct sample *sample, uint64_t max_bytes);
void sample_log_lose(struct sample_log *log, uint64_t count, uint64_t time_ns);

/* Holds a reference to the lane. */
struct span sample_log_span(struct sample_log *log);
/*
 * A span keeps its whole lane from being freed, with all that is added later. This gives it a lane
 * of its own, which shares the full chunks and copies the rest, and adds their sizes to the two
 * sums. False means no memory.
 */
bool span_detach(struct span *span, uint64_t *shared_bytes, uint64_t *copied_bytes);
/* The record at `place`, which moves past it, or NULL at the end. */
const struct sample *span_next(const struct span *span, struct sample_pos *pos);

/* A return address can lie past the end of the function that made the call, so this is before it.
 */
static inline uint64_t sample_address(const struct sample *sample, unsigned index)
{
	return sample->frames[index] - (index != 0 && index != sample->kernel_depth);
}

static inline size_t sample_size(unsigned depth)
{
	return sizeof(struct sample) + depth * sizeof(uint64_t);
}

#include "pmc/symbol/reader.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* How far a log has been read, and how many of its losses were reported. */
struct log_cursor {
	struct sample_pos pos;
	uint64_t lost;
};

/* A log in the heap, keyed by the time of its next entry. */
struct log_head {
	uint64_t time_ns; /* NEVER at the end */
	const struct span *span;
	struct log_cursor *cursor;
};

void reader_init(struct sample_reader *reader)
{
	*reader = (struct sample_reader){ .cursors = PAIRMAP_OF(struct log_cursor) };
}

void reader_free(struct sample_reader *reader)
{
	replay_destroy(reader->replay);
	pairmap_clear(&reader->cursors);
	free(reader->heap);
}

void reader_release(struct sample_reader *reader)
{
	replay_destroy(reader->replay);
	reader->replay = NULL;
}

/* Keeps a cursor for each of the recording's logs, and drops those of logs that a reset freed. */
static bool renew_cursors(struct sample_reader *reader, const struct recording *recording)
{
	struct pairmap cursors = PAIRMAP_OF(struct log_cursor);

	for (size_t i = 0; i < recording->span_count; i++) {
		const uint64_t serial = recording->spans[i].log->serial;
		const struct log_cursor *old = pairmap_find(&reader->cursors, serial, 0);
		struct log_cursor *cursor = pairmap_add(&cursors, serial, 0);

		if (!cursor) {
			pairmap_clear(&cursors);
			return false;
		}
		if (old)
			*cursor = *old;
	}
	pairmap_clear(&reader->cursors);
	reader->cursors = cursors;
	return true;
}

static uint64_t next_time(const struct log_head *head)
{
	struct sample_pos pos = head->cursor->pos;
	const struct sample *sample = span_next(head->span, &pos);

	if (sample)
		return sample->time_ns;
	return head->cursor->lost < head->span->lost ? head->span->loss_ns : NEVER;
}

static void sift_down(struct sample_reader *reader, size_t at)
{
	struct log_head *heap = reader->heap;
	const struct log_head moving = heap[at];

	for (size_t child; (child = 2 * at + 1) < reader->heap_count; at = child) {
		if (child + 1 < reader->heap_count && heap[child + 1].time_ns < heap[child].time_ns)
			child++;
		if (moving.time_ns <= heap[child].time_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

int reader_load(struct sample_reader *reader, const struct recording *recording, struct error *err)
{
	if (!reader->replay || reader->history != recording->history) {
		replay_destroy(reader->replay);
		reader->replay = replay_create(recording->history);
		reader->history = recording->history;
	}
	free(reader->heap);
	reader->heap = calloc(recording->span_count + 1, sizeof(*reader->heap));
	reader->heap_count = 0;
	if (!reader->replay || !reader->heap ||
	    !replay_extend(reader->replay, recording->sideband_count) ||
	    !renew_cursors(reader, recording))
		return fail_memory(err);
	reader->heap_count = recording->span_count;
	for (size_t i = reader->heap_count; i-- > 0;) {
		struct log_head *head = &reader->heap[i];

		head->span = &recording->spans[i];
		head->cursor = pairmap_find(&reader->cursors, head->span->log->serial, 0);
		head->time_ns = next_time(head);
		sift_down(reader, i);
	}
	return 0;
}

static void pop_entry(struct sample_reader *reader, struct reader_entry *entry)
{
	struct log_head *head = &reader->heap[0];
	const struct sample *sample = span_next(head->span, &head->cursor->pos);

	*entry = (struct reader_entry){ .log = head->span->log, .time_ns = head->time_ns };
	if (sample && !sample->is_loss) {
		entry->sample = sample;
	} else {
		const uint64_t lost = sample ? sample->frames[0] : head->span->lost;

		entry->lost = lost - head->cursor->lost;
		head->cursor->lost = lost;
		/* A continuing loss keeps its start time, but entries must stay in time order. */
		entry->time_ns = MAX(entry->time_ns, reader->time_ns);
	}
	reader->time_ns = MAX(reader->time_ns, entry->time_ns);
	head->time_ns = next_time(head);
	sift_down(reader, 0);
}

/* The idle task and unknown ones are named as perf names them. A reaped one has no id. */
static const char *find_comm(struct sample_reader *reader, pid_t tid)
{
	const char *comm = tid ? replay_comm(reader->replay, tid) : "swapper";

	if (comm && *comm)
		return comm;
	if (tid < 0)
		return "[exited]";
	snprintf(reader->unnamed, sizeof(reader->unnamed), ":%d", tid);
	return reader->unnamed;
}

/* For a sample from before the time that the replay has reached. */
static void place_late(const struct sample_reader *reader, struct reader_entry *entry)
{
	const char *comm = replay_comm(reader->replay, entry->sample->tid);

	entry->space = replay_space_at(reader->replay, entry->sample->pid, entry->time_ns);
	entry->is_too_late =
		comm ? CONTAINER_OF(comm, const struct sideband, comm)->time_ns > entry->time_ns
		     : entry->sample->tid > 0;
}

int reader_next(struct sample_reader *reader, uint64_t until_ns, struct reader_entry *entry,
		struct error *err)
{
	do {
		const uint64_t time_ns = reader->heap_count ? reader->heap[0].time_ns : NEVER;

		if (time_ns == NEVER || time_ns > until_ns)
			return 0;
		if (!replay_advance(reader->replay, time_ns))
			return fail_memory(err);
		pop_entry(reader, entry);
	} while (!entry->sample && !entry->lost);
	if (entry->sample) {
		entry->comm = find_comm(reader, entry->sample->tid);
		entry->space = replay_space(reader->replay, entry->sample->pid);
		if (entry->time_ns < reader->time_ns)
			place_late(reader, entry);
	}
	return 1;
}

struct frame reader_frame(struct sample_reader *reader, const struct reader_entry *entry,
			  unsigned index)
{
	const struct sample *sample = entry->sample;
	const uint64_t address = sample_address(sample, index);

	if (index < sample->kernel_depth)
		return (struct frame){ sample->in_guest ? FRAME_GUEST : FRAME_KERNEL,
				       .address = address };
	if (index && sample->frames[index] == TRUNCATED_FRAME)
		return (struct frame){ FRAME_TRUNCATED, .address = 0 };
	return (struct frame){ FRAME_USER, address,
			       replay_find(reader->replay, entry->space, address) };
}

#include "pmc/sample/sample_log.h"

#include "pmc/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Chunks come from mmap, so untouched pages cost nothing and freeing returns them to the kernel. */
enum {
	CHUNK_BYTES = 256 << 10
};

struct chunk {
	atomic_uint references; /* from following chunks, and from the log that ends here */
	struct chunk *previous, *next;
	size_t used; /* set with `next` */
	_Alignas(struct sample) char data[];
};

static uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* Both coarse clocks move only at a tick, so their difference is exact if none came between. */
uint64_t clock_wall_offset_ns(void)
{
	uint64_t now_ns, wall_ns;

	do {
		now_ns = read_clock_ns(CLOCK_MONOTONIC_COARSE);
		wall_ns = read_clock_ns(CLOCK_REALTIME_COARSE);
	} while (now_ns != read_clock_ns(CLOCK_MONOTONIC_COARSE));
	return wall_ns - now_ns;
}

struct sample_log *sample_log_create(const struct sample_source *source, int cpu)
{
	static atomic_uint_least64_t serial;
	struct sample_log *log = malloc(sizeof(*log));

	if (log)
		*log = (struct sample_log){
			1, ++serial, *source, cpu, clock_wall_offset_ns(), .now.log = log
		};
	return log;
}

void sample_log_unref(struct sample_log *log)
{
	if (--log->references)
		return;
	for (struct chunk *chunk = log->last, *previous; chunk && !--chunk->references;
	     chunk = previous) {
		previous = chunk->previous;
		munmap(chunk, CHUNK_BYTES);
	}
	free(log);
}

/* Takes over a reference to `previous`. */
static struct chunk *chunk_create(struct chunk *previous)
{
	struct chunk *chunk =
		mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (chunk == MAP_FAILED)
		return NULL;
	chunk->references = 1;
	chunk->previous = previous;
	return chunk;
}

static bool add_chunk(struct sample_log *log)
{
	struct chunk *chunk = chunk_create(log->last);

	if (!chunk)
		return false;
	if (log->last) {
		log->last->used = log->now.end.offset;
		log->last->next = chunk;
	} else {
		log->first = chunk;
	}
	log->last = chunk;
	log->now.end = (struct sample_pos){ chunk, 0 };
	return true;
}

static struct sample *reserve(struct sample_log *log, size_t size)
{
	const bool fits =
		log->last && sizeof(struct chunk) + log->now.end.offset + size <= CHUNK_BYTES;

	if (!fits && !add_chunk(log))
		return NULL;
	log->bytes += size;
	log->now.end.offset += size;
	return (struct sample *)(void *)(log->last->data + log->now.end.offset - size);
}

static bool mark_loss(struct sample_log *log)
{
	struct sample *mark = reserve(log, sample_size(1));

	if (!mark)
		return false;
	*mark = (struct sample){ .time_ns = log->now.loss_ns, .depth = 1, .is_loss = true };
	mark->frames[0] = log->marked_lost = log->now.lost;
	return true;
}

/* A nested interrupt can write its sample before an earlier one, so times are clamped to rise. */
static uint64_t clamp_time(struct sample_log *log, uint64_t time_ns)
{
	log->last_ns = MAX(log->last_ns, time_ns);
	return log->last_ns;
}

bool sample_log_add(struct sample_log *log, const struct sample *sample, uint64_t max_bytes)
{
	const bool after_loss = log->marked_lost != log->now.lost;
	const size_t size = sample_size(sample->depth);

	if (log->bytes + size + (after_loss ? sample_size(1) : 0) > max_bytes ||
	    (after_loss && !mark_loss(log)))
		return false;
	struct sample *copy = reserve(log, size);
	if (!copy)
		return false;
	memcpy(copy, sample, size);
	copy->time_ns = clamp_time(log, sample->time_ns);
	log->now.samples++;
	log->now.has_stacks |= sample->depth > 1;
	return true;
}

void sample_log_lose(struct sample_log *log, uint64_t count, uint64_t time_ns)
{
	if (log->marked_lost == log->now.lost)
		log->now.loss_ns = clamp_time(log, time_ns);
	log->now.lost += count;
}

void sample_transfer(struct state_io *io, struct sample *sample)
{
	pid_t pid = sample->pid, tid = sample->tid;
	uint64_t cgroup = sample->cgroup, period = sample->period, depth = sample->depth;
	uint64_t kernel_depth = sample->kernel_depth, time_ns = sample->time_ns;
	bool in_guest = sample->in_guest, is_loss = sample->is_loss;

	STATE(io, time_ns, pid, tid, cgroup, period, depth, kernel_depth, in_guest);
	STATE(io, is_loss);
	if (io->loading)
		*sample = (struct sample){ time_ns,
					   SHORT_ID(pid),
					   SHORT_ID(tid),
					   cgroup & UINT16_MAX,
					   period & MAX_PERIOD,
					   depth & MAX_DEPTH,
					   kernel_depth & MAX_DEPTH,
					   in_guest,
					   is_loss };
	state_bytes(io, sample->frames, sample->depth * sizeof(*sample->frames));
}

static void load_records(struct state_io *io, struct sample_log *log)
{
	struct sample *sample = state_allocate(sample_size(MAX_DEPTH));

	while (state_number(io, 0)) {
		sample_transfer(io, sample);
		if (sample->is_loss)
			sample_log_lose(log, sample->frames[0] - log->now.lost, sample->time_ns);
		else if (!sample_log_add(log, sample, UINT64_MAX))
			state_allocated(NULL);
	}
	free(sample);
}

static void save_records(struct state_io *io, const struct sample_log *log)
{
	struct sample_pos pos = { log->first, 0 };

	for (const struct sample *sample; pos.chunk && (sample = span_next(&log->now, &pos));) {
		state_number(io, 1);
		sample_transfer(io, (struct sample *)sample);
	}
	state_number(io, 0);
}

void sample_log_transfer(struct state_io *io, struct sample_log *log)
{
	if (io->loading)
		load_records(io, log);
	else
		save_records(io, log);
	STATE(io, log->wall_offset_ns, log->now.lost, log->now.loss_ns, log->last_ns);
}

struct span sample_log_span(struct sample_log *log)
{
	log->references++;
	return log->now;
}

bool span_detach(struct span *span, uint64_t *shared_bytes, uint64_t *copied_bytes)
{
	struct sample_log *log = sample_log_create(&span->log->source, span->log->cpu);
	const struct chunk *end = span->end.chunk;

	if (!log || (end && !(log->last = chunk_create(end->previous)))) {
		free(log);
		return false;
	}
	if (end) {
		memcpy(log->last->data, end->data, span->end.offset);
		log->first = end->previous ? span->log->first : log->last;
		if (end->previous)
			end->previous->references++;
		for (const struct chunk *chunk = end->previous; chunk; chunk = chunk->previous)
			*shared_bytes += CHUNK_BYTES;
	}
	*copied_bytes += sizeof(*log) + span->end.offset;
	log->wall_offset_ns = span->log->wall_offset_ns;
	sample_log_unref(span->log);
	span->log = log;
	span->end.chunk = log->last;
	return true;
}

/* A detached span's last chunk is a copy, which the previous chunk's `next` does not point to. */
static const struct chunk *chunk_after(const struct span *span, const struct chunk *chunk)
{
	return chunk == span->end.chunk->previous ? span->end.chunk : chunk->next;
}

const struct sample *span_next(const struct span *span, struct sample_pos *pos)
{
	if (!span->end.chunk)
		return NULL;
	if (!pos->chunk)
		pos->chunk = span->log->first;
	if (pos->chunk != span->end.chunk && pos->offset == pos->chunk->used)
		*pos = (struct sample_pos){ chunk_after(span, pos->chunk), 0 };
	if (pos->chunk == span->end.chunk && pos->offset == span->end.offset)
		return NULL;

	const struct sample *sample = (const void *)(pos->chunk->data + pos->offset);
	pos->offset += sample_size(sample->depth);
	return sample;
}

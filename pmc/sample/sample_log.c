#include "pmc/sample/sample_log.h"

#include "pmc/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Chunks are mapped, so that they cost only what is filled and go back to the system. */
enum {
	CHUNK_BYTES = 256 << 10
};

struct chunk {
	atomic_uint references; /* from the chunks after it, or the lane that it ends */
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

/* The coarse clocks move together, at each tick. */
uint64_t clock_wall_offset_ns(void)
{
	uint64_t now_ns, wall_ns;

	do {
		now_ns = read_clock_ns(CLOCK_MONOTONIC_COARSE);
		wall_ns = read_clock_ns(CLOCK_REALTIME_COARSE);
	} while (now_ns != read_clock_ns(CLOCK_MONOTONIC_COARSE));
	return wall_ns - now_ns;
}

struct lane *lane_create(const struct origin *origin, int cpu)
{
	static atomic_uint_least64_t serial;
	struct lane *lane = malloc(sizeof(*lane));

	if (lane)
		*lane = (struct lane){
			1, ++serial, *origin, cpu, clock_wall_offset_ns(), .now.lane = lane
		};
	return lane;
}

void lane_unref(struct lane *lane)
{
	if (--lane->references)
		return;
	for (struct chunk *chunk = lane->last, *previous; chunk && !--chunk->references;
	     chunk = previous) {
		previous = chunk->previous;
		munmap(chunk, CHUNK_BYTES);
	}
	free(lane);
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

static bool add_chunk(struct lane *lane)
{
	struct chunk *chunk = chunk_create(lane->last);

	if (!chunk)
		return false;
	if (lane->last) {
		lane->last->used = lane->now.end.offset;
		lane->last->next = chunk;
	} else {
		lane->first = chunk;
	}
	lane->last = chunk;
	lane->now.end = (struct place){ chunk, 0 };
	return true;
}

static struct sample *reserve(struct lane *lane, size_t size)
{
	const bool fits =
		lane->last && sizeof(struct chunk) + lane->now.end.offset + size <= CHUNK_BYTES;

	if (!fits && !add_chunk(lane))
		return NULL;
	lane->bytes += size;
	lane->now.end.offset += size;
	return (struct sample *)(void *)(lane->last->data + lane->now.end.offset - size);
}

static bool mark_loss(struct lane *lane)
{
	struct sample *mark = reserve(lane, sample_size(1));

	if (!mark)
		return false;
	*mark = (struct sample){ .time_ns = lane->now.loss_ns, .depth = 1, .is_loss = true };
	mark->frames[0] = lane->marked_lost = lane->now.lost;
	return true;
}

/* An interrupt can get its sample in before an earlier one, so times are kept from falling. */
static uint64_t advance(struct lane *lane, uint64_t time_ns)
{
	if (time_ns > lane->last_ns)
		lane->last_ns = time_ns;
	return lane->last_ns;
}

bool lane_add(struct lane *lane, const struct sample *sample, uint64_t max_bytes)
{
	const bool after_loss = lane->marked_lost != lane->now.lost;
	const size_t size = sample_size(sample->depth);

	if (lane->bytes + size + (after_loss ? sample_size(1) : 0) > max_bytes ||
	    (after_loss && !mark_loss(lane)))
		return false;
	struct sample *copy = reserve(lane, size);
	if (!copy)
		return false;
	memcpy(copy, sample, size);
	copy->time_ns = advance(lane, sample->time_ns);
	lane->now.samples++;
	lane->now.has_stacks |= sample->depth > 1;
	return true;
}

void lane_lose(struct lane *lane, uint64_t count, uint64_t time_ns)
{
	if (lane->marked_lost == lane->now.lost)
		lane->now.loss_ns = advance(lane, time_ns);
	lane->now.lost += count;
}

struct span lane_span(struct lane *lane)
{
	lane->references++;
	return lane->now;
}

bool span_detach(struct span *span, uint64_t *shared_bytes, uint64_t *copied_bytes)
{
	struct lane *lane = lane_create(&span->lane->origin, span->lane->cpu);
	const struct chunk *end = span->end.chunk;

	if (!lane || (end && !(lane->last = chunk_create(end->previous)))) {
		free(lane);
		return false;
	}
	if (end) {
		memcpy(lane->last->data, end->data, span->end.offset);
		lane->first = end->previous ? span->lane->first : lane->last;
		if (end->previous)
			end->previous->references++;
		for (const struct chunk *chunk = end->previous; chunk; chunk = chunk->previous)
			*shared_bytes += CHUNK_BYTES;
	}
	*copied_bytes += sizeof(*lane) + span->end.offset;
	lane->wall_offset_ns = span->lane->wall_offset_ns;
	lane_unref(span->lane);
	span->lane = lane;
	span->end.chunk = lane->last;
	return true;
}

/* The chunk at the end of a detached span is a copy, to which no `next` leads. */
static const struct chunk *chunk_after(const struct span *span, const struct chunk *chunk)
{
	return chunk == span->end.chunk->previous ? span->end.chunk : chunk->next;
}

const struct sample *span_next(const struct span *span, struct place *place)
{
	if (!span->end.chunk)
		return NULL;
	if (!place->chunk)
		place->chunk = span->lane->first;
	if (place->chunk != span->end.chunk && place->offset == place->chunk->used)
		*place = (struct place){ chunk_after(span, place->chunk), 0 };
	if (place->chunk == span->end.chunk && place->offset == span->end.offset)
		return NULL;

	const struct sample *sample = (const void *)(place->chunk->data + place->offset);
	place->offset += sample_size(sample->depth);
	return sample;
}

#include "pmc/symbol/replay.h"

#include "pmc/base/array.h"
#include "pmc/base/pairmap.h"
#include "pmc/sample/limits.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
	CACHE_ENTRIES = 4096,
	PAGE_SHIFT = 12,
};

/* An address space is a linked list of mappings, newest first, so a fork copies nothing. */
struct map_node {
	const struct mapping *mapping;
	space_id older;
};

struct replay_task {
	const char *comm;
	space_id space; /* of the process with this id */
};

struct replay {
	struct history *history;
	struct history_pos pos;
	const struct sideband **pending; /* latest first */
	size_t pending_count;
	struct pairmap tasks;
	struct map_node *nodes;
	space_id node_count;
	struct cached_range {
		space_id space;
		uint64_t page;
		struct map_range range;
	} cache[CACHE_ENTRIES];
};

struct replay *replay_create(struct history *history)
{
	struct replay *replay = calloc(1, sizeof(*replay));

	if (replay) {
		replay->history = history_ref(history);
		replay->tasks = PAIRMAP_OF(struct replay_task);
	}
	return replay;
}

void replay_destroy(struct replay *replay)
{
	if (!replay)
		return;
	history_unref(replay->history);
	pairmap_clear(&replay->tasks);
	free(replay->pending);
	free(replay->nodes);
	free(replay);
}

uint64_t replay_bytes(const struct replay *replay)
{
	return sizeof(*replay) + pairmap_bytes(&replay->tasks) +
	       replay->pos.index * sizeof(void *) + replay->node_count * sizeof(*replay->nodes);
}

static int latest_first(const void *left, const void *right)
{
	const struct sideband *a = *(const struct sideband *const *)left;
	const struct sideband *b = *(const struct sideband *const *)right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? 1 : -1;
	return a->order < b->order ? 1 : -1;
}

bool replay_extend(struct replay *replay, size_t sideband_count)
{
	const size_t count = replay->pending_count + sideband_count - replay->pos.index;

	if (count == replay->pending_count)
		return true;
	const struct sideband **pending = reallocarray(replay->pending, count, sizeof(void *));
	if (!pending)
		return false;
	replay->pending = pending;
	while (replay->pending_count < count)
		pending[replay->pending_count++] = history_next(replay->history, &replay->pos);
	qsort(pending, count, sizeof(void *), latest_first);
	return true;
}

static struct map_range newest_overlap(const struct replay *replay, space_id space, uint64_t first,
				       uint64_t last)
{
	uint64_t low = 0, high = UINT64_MAX;

	for (unsigned i = 0; space && i < MAX_MAPPINGS; i++) {
		const struct mapping *mapping = replay->nodes[space - 1].mapping;

		if (mapping->end <= first)
			low = MAX(low, mapping->end);
		else if (mapping->start > last)
			high = MIN(high, mapping->start);
		else
			return (struct map_range){ mapping, MAX(low, mapping->start),
						   MIN(high, mapping->end) };
		space = replay->nodes[space - 1].older;
	}
	return (struct map_range){ 0 };
}

static bool apply_map(struct replay *replay, struct replay_task *process,
		      const struct mapping *mapping)
{
	/*
	 * JIT compilers mprotect the same memory again and again, with a PERF_RECORD_MMAP2 each
	 * time.
	 */
	if (mapping->dso->kind == DSO_JIT) {
		const struct mapping *old =
			newest_overlap(replay, process->space, mapping->start, mapping->end - 1)
				.mapping;

		if (old && old->dso == mapping->dso && old->start <= mapping->start &&
		    old->end >= mapping->end)
			return true;
	}

	if (!ARRAY_GROW(replay->nodes, replay->node_count))
		return false;
	replay->nodes[replay->node_count++] = (struct map_node){ mapping, process->space };
	process->space = replay->node_count;
	return true;
}

static bool apply(struct replay *replay, const struct sideband *sideband)
{
	if (sideband->kind == SIDEBAND_GAP) {
		pairmap_clear(&replay->tasks);
		return true;
	}

	const pid_t id = sideband->kind == SIDEBAND_MAP ? sideband->pid : sideband->tid;
	struct replay_task *task = pairmap_add(&replay->tasks, (uint64_t)id, 0);
	if (!task)
		return false;
	if (sideband->kind == SIDEBAND_MAP)
		return apply_map(replay, task, &sideband->mapping);
	if (sideband->kind == SIDEBAND_FORK)
		*task = (struct replay_task){ replay_comm(replay, sideband->parent.tid),
					      replay_space(replay, sideband->parent.pid) };
	else if (sideband->kind == SIDEBAND_EXEC)
		*task = (struct replay_task){ *sideband->comm ? sideband->comm : NULL, 0 };
	else
		task->comm = sideband->comm;
	return true;
}

bool replay_advance(struct replay *replay, uint64_t time_ns)
{
	for (; replay->pending_count; replay->pending_count--) {
		const struct sideband *sideband = replay->pending[replay->pending_count - 1];

		if (sideband->time_ns > time_ns)
			break;
		if (!apply(replay, sideband))
			return false;
	}
	return true;
}

const char *replay_comm(const struct replay *replay, pid_t tid)
{
	const struct replay_task *task = pairmap_find(&replay->tasks, (uint64_t)tid, 0);

	return task ? task->comm : NULL;
}

space_id replay_space(const struct replay *replay, pid_t pid)
{
	const struct replay_task *task = pairmap_find(&replay->tasks, (uint64_t)pid, 0);

	return task ? task->space : 0;
}

struct map_range replay_find(struct replay *replay, space_id space, uint64_t address)
{
	const uint64_t page = address >> PAGE_SHIFT;
	struct cached_range *cached = &replay->cache[hash_pair(space, page) % CACHE_ENTRIES];

	if (cached->space != space || cached->page != page)
		*cached = (struct cached_range){ space, page,
						 newest_overlap(replay, space, address, address) };
	return cached->range;
}

#include "pmc/sample/replay.h"

#include "pmc/base/array.h"
#include "pmc/base/pairmap.h"
#include "pmc/sample/limits.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
	CACHE_ENTRIES = 4096,
	PAGE_SHIFT = 12,
};

/*
 * An address space is a linked list of mappings, newest first, so a fork copies nothing. The kernel
 * does not report munmap, so most of a long list is dead. As in a Fenwick tree, each node therefore
 * sums up a run of older ones, which a search skips if its address lies outside them.
 */
struct map_node {
	const struct sideband
		*sideband; /* a mapping, an exec that ends the list, or a JIT's fork */
	const struct dso *heir;
	uint64_t low, high; /* the bounds of the run */
	space_id older, after_run;
	uint32_t depth; /* from the exec; its lowest set bit is the length of the run */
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

static const struct map_node *node_of(const struct replay *replay, space_id space)
{
	return space ? &replay->nodes[space - 1] : NULL;
}

static struct map_range newest_overlap(const struct replay *replay, space_id space, uint64_t first,
				       uint64_t last)
{
	const struct map_node *head = node_of(replay, space), *node = head;
	uint64_t low = 0, high = UINT64_MAX;

	for (unsigned i = 0; node && node->depth && i < MAX_MAPPINGS; i++) {
		const struct mapping *mapping = &node->sideband->mapping;
		const bool skips = node->high <= first || node->low > last;

		if (skips || node->sideband->kind == SIDEBAND_MAP) {
			const uint64_t start = skips ? node->low : mapping->start;
			const uint64_t end = skips ? node->high : mapping->end;

			if (end <= first)
				low = MAX(low, end);
			else if (start > last)
				high = MIN(high, start);
			else
				return (struct map_range){ mapping, MAX(low, start), MIN(high, end),
							   head->heir };
		}
		node = node_of(replay, skips ? node->after_run : node->older);
	}
	return (struct map_range){ 0 };
}

static bool push(struct replay *replay, struct replay_task *task, const struct sideband *sideband)
{
	if (!ARRAY_GROW(replay->nodes, replay->node_count))
		return false;

	const struct map_node *older = node_of(replay, task->space);
	const bool is_map = sideband->kind == SIDEBAND_MAP;
	struct map_node node = { sideband,
				 NULL,
				 is_map ? sideband->mapping.start : UINT64_MAX,
				 is_map ? sideband->mapping.end : 0,
				 task->space,
				 task->space,
				 0 };

	if (sideband->kind != SIDEBAND_EXEC) {
		node.heir = !is_map ? sideband->jit : older ? older->heir : NULL;
		node.depth = (older ? older->depth : 0) + 1;
	}
	for (uint32_t length = 1; node.depth && !(node.depth & length); length *= 2) {
		const struct map_node *run = &replay->nodes[node.after_run - 1];

		node.low = MIN(node.low, run->low);
		node.high = MAX(node.high, run->high);
		node.after_run = run->after_run;
	}
	replay->nodes[replay->node_count++] = node;
	task->space = replay->node_count;
	return true;
}

/* JIT compilers mprotect the same memory again and again, with a PERF_RECORD_MMAP2 each time. */
static bool is_repeat(const struct replay *replay, space_id space, const struct mapping *mapping)
{
	const struct mapping *old =
		mapping->dso->kind == DSO_JIT
			? newest_overlap(replay, space, mapping->start, mapping->end - 1).mapping
			: NULL;

	return old && old->dso == mapping->dso && old->start <= mapping->start &&
	       old->end >= mapping->end;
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
		return is_repeat(replay, task->space, &sideband->mapping) ||
		       push(replay, task, sideband);
	if (sideband->kind == SIDEBAND_COMM) {
		task->comm = sideband->comm;
		return true;
	}
	/* While a history grows, a new start can arrive after the records that follow it. */
	if (task->space && node_of(replay, task->space)->sideband->time_ns > sideband->time_ns)
		return true;
	if (sideband->kind == SIDEBAND_EXEC) {
		task->comm = *sideband->comm ? sideband->comm : NULL;
		return push(replay, task, sideband);
	}
	*task = (struct replay_task){ replay_comm(replay, sideband->parent.tid),
				      replay_space_at(replay, sideband->parent.pid,
						      sideband->time_ns) };
	return !sideband->jit || push(replay, task, sideband);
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

space_id replay_space_at(const struct replay *replay, pid_t pid, uint64_t time_ns)
{
	space_id space = replay_space(replay, pid);

	while (space && node_of(replay, space)->sideband->time_ns > time_ns)
		space = node_of(replay, space)->older;
	return space;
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

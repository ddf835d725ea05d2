#include "pmc/sample/outsiders.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdio.h>
#include <string.h>

#define PRUNE_NS (100 * NS_PER_MS)

/* Of each process. One with more is large enough to be read from /proc in time. */
enum {
	MAX_THREADS = 64,
	MAX_REGIONS = 256,
};

void outsiders_init(struct outsiders *outsiders)
{
	*outsiders = (struct outsiders){ .by_pid = PAIRMAP_OF(struct outsider *) };
}

void outsider_free(struct outsider *outsider)
{
	for (struct outsider *before; outsider; outsider = before) {
		before = outsider->before;
		proc_snapshot_free(&outsider->state);
		free(outsider);
	}
}

void outsiders_clear(struct outsiders *outsiders)
{
	struct outsider **entry;

	for (size_t i = 0; (entry = pairmap_next(&outsiders->by_pid, &i));)
		outsider_free(*entry);
	pairmap_clear(&outsiders->by_pid);
	outsiders->bytes = 0;
	outsiders->has_ended = false;
}

static struct outsider *find(const struct outsiders *outsiders, pid_t pid)
{
	struct outsider **entry = pairmap_find(&outsiders->by_pid, (uint64_t)pid, 0);

	return entry ? *entry : NULL;
}

static uint64_t region_bytes(const struct region *region)
{
	return sizeof(*region) + strlen(region->name) + 1;
}

/* Of it and its earlier states. */
static uint64_t outsider_bytes(const struct outsider *outsider)
{
	uint64_t bytes = 0;

	for (; outsider; outsider = outsider->before) {
		bytes += sizeof(*outsider) +
			 outsider->state.thread_count * sizeof(struct thread_name);
		for (size_t i = 0; i < outsider->state.region_count; i++)
			bytes += region_bytes(&outsider->state.regions[i]);
	}
	return bytes;
}

static bool has_room(const struct outsiders *outsiders)
{
	return outsiders->bytes < outsiders->max_bytes;
}

void outsiders_name(struct outsiders *outsiders, pid_t pid, pid_t tid, const char *comm)
{
	struct outsider *outsider = find(outsiders, pid);
	size_t i = 0;

	if (!outsider)
		return;
	struct proc_snapshot *state = &outsider->state;
	while (i < state->thread_count && state->threads[i].tid != tid)
		i++;
	if (i == state->thread_count) {
		if (i == MAX_THREADS || !has_room(outsiders) ||
		    !ARRAY_GROW(state->threads, state->thread_count)) {
			outsider->is_partial = true;
			return;
		}
		state->threads[state->thread_count++].tid = tid;
		outsiders->bytes += sizeof(struct thread_name);
	}
	snprintf(state->threads[i].comm, COMM_SIZE, "%s", comm);
}

/* A region that is left out may cover an earlier one, which would then give wrong names. */
void outsiders_map(struct outsiders *outsiders, pid_t pid, const struct region *region)
{
	struct outsider *outsider = find(outsiders, pid);

	if (!outsider || outsider->state.failed)
		return;
	struct proc_snapshot *state = &outsider->state;
	const char *name = state->region_count < MAX_REGIONS && has_room(outsiders) &&
					   ARRAY_GROW(state->regions, state->region_count)
				   ? strdup(region->name)
				   : NULL;
	if (name) {
		state->regions[state->region_count] = *region;
		state->regions[state->region_count++].name = name;
		outsiders->bytes += region_bytes(region);
		return;
	}
	outsider->is_partial = state->failed = true;
	while (state->region_count) {
		outsiders->bytes -= region_bytes(&state->regions[--state->region_count]);
		free((char *)state->regions[state->region_count].name);
	}
}

void outsiders_exit(struct outsiders *outsiders, pid_t pid, uint64_t time_ns)
{
	struct outsider *outsider = find(outsiders, pid);

	if (outsider && outsider->end_ns == NEVER && outsider->state.time_ns <= time_ns) {
		outsider->end_ns = time_ns;
		outsiders->has_ended = true;
	}
}

struct outsider *outsiders_take(struct outsiders *outsiders, pid_t pid)
{
	struct outsider **entry = pairmap_find(&outsiders->by_pid, (uint64_t)pid, 0),
			*oldest = NULL;

	if (entry)
		outsiders->bytes -= outsider_bytes(*entry);
	while (entry && *entry) {
		struct outsider *outsider = *entry;

		*entry = outsider->before;
		outsider->before = oldest;
		oldest = outsider;
		outsiders->has_ended = true;
	}
	return oldest;
}

/* NULL if there is no room, or if a later state has come first from another CPU's ring. */
static struct outsider *push(struct outsiders *outsiders, pid_t pid, uint64_t time_ns)
{
	struct outsider *old = find(outsiders, pid);

	if (pid <= 0 || (old && old->state.time_ns > time_ns))
		return NULL;
	outsiders_exit(outsiders, pid, time_ns);
	struct outsider **entry =
		has_room(outsiders) ? pairmap_add(&outsiders->by_pid, (uint64_t)pid, 0) : NULL;
	struct outsider *outsider = entry ? malloc(sizeof(*outsider)) : NULL;
	if (!outsider) {
		outsider_free(outsiders_take(outsiders, pid));
		return NULL;
	}
	*outsider = (struct outsider){
		pid, { .time_ns = time_ns, .maps_tid = pid }, .end_ns = NEVER, .before = old
	};
	outsiders->bytes += sizeof(*outsider);
	return *entry = outsider;
}

static void copy_regions(struct outsiders *outsiders, pid_t pid, const struct proc_snapshot *state)
{
	for (size_t i = 0; i < state->region_count; i++)
		outsiders_map(outsiders, pid, &state->regions[i]);
}

void outsiders_start(struct outsiders *outsiders, pid_t pid, const struct proc_snapshot *state,
		     uint64_t time_ns)
{
	if (!push(outsiders, pid, time_ns) || !state)
		return;
	for (size_t i = 0; i < state->thread_count && i <= MAX_THREADS; i++)
		outsiders_name(outsiders, pid, state->threads[i].tid, state->threads[i].comm);
	copy_regions(outsiders, pid, state);
}

void outsiders_fork(struct outsiders *outsiders, pid_t parent, pid_t parent_tid, pid_t pid,
		    pid_t tid, uint64_t time_ns)
{
	const struct outsider *model = find(outsiders, parent);
	struct outsider *child = pid == parent ? NULL : push(outsiders, pid, time_ns);
	char comm[COMM_SIZE] = "";

	for (size_t i = 0; model && i < model->state.thread_count; i++)
		if (model->state.threads[i].tid == parent_tid)
			memcpy(comm, model->state.threads[i].comm, sizeof(comm));
	if (child || pid == parent)
		outsiders_name(outsiders, pid, tid, comm);
	if (child && model)
		copy_regions(outsiders, pid, &model->state);
	if (child)
		child->is_partial |= !model || model->is_partial;
}

bool outsiders_prune(struct outsiders *outsiders, uint64_t time_ns)
{
	struct pairmap old = outsiders->by_pid;
	struct outsider **entry;

	if (!outsiders->has_ended || time_ns < outsiders->pruned_ns + PRUNE_NS)
		return outsiders->has_ended;
	outsiders->by_pid = PAIRMAP_OF(struct outsider *);
	outsiders->pruned_ns = time_ns;
	outsiders->has_ended = false;
	for (size_t i = 0; (entry = pairmap_next(&old, &i));) {
		struct outsider **link = entry, **kept = NULL;

		for (; *link && (*link)->end_ns > time_ns; link = &(*link)->before)
			outsiders->has_ended |= (*link)->end_ns != NEVER;
		if (link != entry &&
		    !(kept = pairmap_add(&outsiders->by_pid, (uint64_t)(*entry)->pid, 0)))
			link = entry;
		outsiders->bytes -= outsider_bytes(*link);
		outsider_free(*link);
		*link = NULL;
		if (kept)
			*kept = *entry;
	}
	pairmap_clear(&old);
	return outsiders->has_ended;
}

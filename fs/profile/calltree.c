#include "fs/profile/calltree.h"

#include "fs/profile/samples.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_STACK = MAX_DEPTH + 2, /* with the thread's name and the slot's */
	CACHED_ADDRESSES = 16384,
	ROOT_NAME = 0, /* no other frame has it, so it also means none */
};

static const char lost_name[] = "[lost]";

struct slot_sums {
	uint32_t label; /* the frame [ctrNN event], which keeps different events from adding up */
	uint64_t samples, periods, last_period;
	uint64_t scaled_periods, scaled_samples; /* running sums of scale_periods */
};

struct builder {
	struct calltree *tree;
	uint64_t max_bytes;
	struct samples samples;
	struct pairmap name_indexes; /* by the name's address */
	uint32_t *children;	     /* a hash table of calls, by parent and first frame */
	size_t child_capacity;
	struct slot_sums slots[MAX_SLOTS];
	unsigned label_count;
	struct cached_name {
		uint64_t address;
		space_id space;
		uint32_t name;
	} * cache;
};

uint64_t calltree_bytes(const struct calltree *tree)
{
	return tree->call_count * sizeof(*tree->calls) + tree->frame_count * sizeof(*tree->frames) +
	       tree->name_count * sizeof(*tree->names) + tree->pool.bytes + tree->events.length;
}

/* Finds or adds `name`, which must outlive the tree. NULL is a failed name_pool_add. */
static int index_name(struct builder *builder, const char *name, uint32_t *index, struct error *err)
{
	struct calltree *tree = builder->tree;
	uint32_t *known = name ? pairmap_add(&builder->name_indexes, (uintptr_t)name, 0) : NULL;

	if (!known)
		return fail_memory(err);
	if (!*known) {
		if (!ARRAY_GROW(tree->names, tree->name_count))
			return fail_memory(err);
		*known = tree->name_count++;
		tree->names[*known] = name;
	}
	*index = *known;
	return 0;
}

/* Names are cached by address, since stacks repeat few addresses and symbol lookup is slow. */
static int name_frame(struct builder *builder, const struct reader_entry *entry, unsigned index,
		      uint32_t *name, struct error *err)
{
	const uint64_t address = sample_address(entry->sample, index);
	/* The two highest ids, which no process has, stand for the guest and the kernel. */
	const space_id space = index >= entry->sample->kernel_depth ? entry->space
			       : entry->sample->in_guest	    ? UINT32_MAX - 1
								    : UINT32_MAX;
	struct cached_name *cached = &builder->cache[hash_pair(space, address) % CACHED_ADDRESSES];

	if (cached->name == ROOT_NAME || cached->address != address || cached->space != space) {
		const struct frame frame = reader_frame(&builder->samples.reader, entry, index);
		const char *text = symbols_name(&builder->samples.symbols, &frame, err);

		*cached = (struct cached_name){ address, space, ROOT_NAME };
		if (!text || index_name(builder, text, &cached->name, err) < 0)
			return -1;
	}
	*name = cached->name;
	return 0;
}

/* The hash table entry of the child whose first frame is `name`, or the empty one to put it in. */
static uint32_t *find_child(const struct builder *builder, uint32_t parent, uint32_t name)
{
	const struct calltree *tree = builder->tree;

	/* The table's address seeds the hash, because profiled programs choose the keys. */
	for (size_t i = hash_pair(parent ^ (uintptr_t)builder->children, name);; i++) {
		uint32_t *entry = &builder->children[i & (builder->child_capacity - 1)];
		const struct call_node *call = &tree->calls[*entry];

		if (!*entry || (call->parent == parent && tree->frames[call->first_frame] == name))
			return entry;
	}
}

static void index_call(const struct builder *builder, uint32_t index)
{
	const struct call_node *call = &builder->tree->calls[index];

	*find_child(builder, call->parent, builder->tree->frames[call->first_frame]) = index;
}

static int reserve_children(struct builder *builder, struct error *err)
{
	if (builder->tree->call_count < builder->child_capacity / 2)
		return 0;
	free(builder->children);
	builder->child_capacity = builder->child_capacity ? builder->child_capacity * 2 : 64;
	builder->children = allocate(builder->child_capacity * sizeof(*builder->children), err);
	if (!builder->children)
		return -1;
	for (uint32_t i = 1; i < builder->tree->call_count; i++)
		index_call(builder, i);
	return 0;
}

static int add_call(struct calltree *tree, struct call_node call, struct error *err)
{
	if (!ARRAY_GROW(tree->calls, tree->call_count))
		return fail_memory(err);
	tree->calls[tree->call_count++] = call;
	return 0;
}

/* Appends a call with these frames, so its index is call_count - 1. */
static int add_leaf(struct builder *builder, uint32_t parent, const uint32_t *names, uint16_t count,
		    struct error *err)
{
	struct calltree *tree = builder->tree;
	const struct call_node leaf = { parent, .first_frame = tree->frame_count,
					.frame_count = count };

	if (tree->frame_count + count > MAX_CALLS)
		return fail(err, E2BIG,
			    "the stacks have over %d different frames; read perf.data instead",
			    MAX_CALLS);
	for (unsigned i = 0; i < count; i++) {
		if (!ARRAY_GROW(tree->frames, tree->frame_count))
			return fail_memory(err);
		tree->frames[tree->frame_count++] = names[i];
	}
	return add_call(tree, leaf, err);
}

/* Splits the call in hash table `entry`: its first `count` frames become its new parent. */
static int split_call(struct builder *builder, uint32_t *entry, uint16_t count, struct error *err)
{
	struct calltree *tree = builder->tree;
	const uint32_t lower = *entry;
	const struct call_node upper = { tree->calls[lower].parent,
					 .first_frame = tree->calls[lower].first_frame,
					 .frame_count = count };

	if (add_call(tree, upper, err) < 0)
		return -1;
	tree->calls[lower].parent = *entry = tree->call_count - 1;
	tree->calls[lower].first_frame += count;
	tree->calls[lower].frame_count -= count;
	index_call(builder, lower);
	return 0;
}

/* Inserts a stack, and sets `*call` to the node at which it ends. */
static int add_stack(struct builder *builder, const uint32_t *names, uint16_t count, uint32_t *call,
		     struct error *err)
{
	struct calltree *tree = builder->tree;

	if (reserve_children(builder, err) < 0)
		return -1;
	for (*call = 0; count;) {
		uint32_t *entry = find_child(builder, *call, *names);

		if (!*entry) {
			if (add_leaf(builder, *call, names, count, err) < 0)
				return -1;
			*call = *entry = tree->call_count - 1;
			break;
		}

		const struct call_node *child = &tree->calls[*entry];
		uint16_t shared = 1;
		while (shared < count && shared < child->frame_count &&
		       tree->frames[child->first_frame + shared] == names[shared])
			shared++;
		if (shared < child->frame_count && split_call(builder, entry, shared, err) < 0)
			return -1;
		*call = *entry;
		names += shared;
		count -= shared;
	}
	return check_bytes(calltree_bytes(tree) + pairmap_bytes(&builder->name_indexes) +
				   builder->child_capacity * sizeof(*builder->children),
			   builder->max_bytes, err);
}

static int add_sample(struct builder *builder, const struct reader_entry *entry, struct error *err)
{
	const struct sample *sample = entry->sample;
	struct calltree *tree = builder->tree;
	struct slot_sums *slot = &builder->slots[entry->log->source.slot];
	uint32_t names[MAX_STACK], call;
	uint16_t count = 1;

	if (index_name(builder, name_pool_add(&tree->pool, entry->comm), names, err) < 0)
		return -1;
	if (builder->label_count > 1)
		names[count++] = slot->label;
	for (unsigned i = sample->depth; i-- > 0;) {
		/* An unprivileged reader sees the whole kernel stack as one frame. */
		if (i && i < sample->kernel_depth && !builder->samples.symbols.caller.privileged)
			continue;
		if (name_frame(builder, entry, i, &names[count++], err) < 0)
			return -1;
	}
	if (add_stack(builder, names, count, &call, err) < 0)
		return -1;
	tree->calls[call].slot = (uint16_t)entry->log->source.slot;
	tree->calls[call].self += sample->period;
	tree->periods_vary |= slot->samples++ && slot->last_period != sample->period;
	slot->last_period = sample->period;
	slot->periods += sample->period;
	return 0;
}

static int label_slots(struct builder *builder, struct error *err)
{
	const struct recording *recording = &builder->samples.recording;
	struct text *events = &builder->tree->events;

	for (size_t i = 0; i < recording->span_count; i++) {
		const struct sample_source *source = &recording->spans[i].log->source;
		uint32_t *label = &builder->slots[source->slot].label;
		char name[sizeof(source->event) + 32];

		if (*label)
			continue;
		text_printf(events, "%s%s", builder->label_count++ ? ", " : "", source->event);
		snprintf(name, sizeof(name), "[ctr%02u %s]", source->slot, source->event);
		if (index_name(builder, name_pool_add(&builder->tree->pool, name), label, err) < 0)
			return -1;
	}
	return events->failed ? fail_memory(err) : 0;
}

static int add_samples(struct builder *builder, const struct view *view, struct error *err)
{
	struct calltree *tree = builder->tree;
	struct reader_entry entry;
	uint32_t name;
	int result;

	if (index_name(builder, "all", &name, err) < 0 || add_leaf(builder, 0, &name, 1, err) < 0 ||
	    samples_load(&builder->samples, view, err) < 0 || label_slots(builder, err) < 0)
		return -1;
	tree->totals = builder->samples.recording.totals;
	if (tree->totals.lost && (index_name(builder, lost_name, &name, err) < 0 ||
				  add_stack(builder, &name, 1, &tree->lost_call, err) < 0))
		return -1;
	if (builder->label_count &&
	    !(builder->cache = allocate(CACHED_ADDRESSES * sizeof(*builder->cache), err)))
		return -1;
	while ((result = reader_next(&builder->samples.reader, NEVER, &entry, err)) > 0)
		if (entry.sample && add_sample(builder, &entry, err) < 0)
			return -1;
	return result;
}

/* The calls that start with one name, in a list through next_sibling. */
struct bucket {
	const char *name;
	uint32_t first;
};

static int by_name(const void *left, const void *right)
{
	const char *a = ((const struct bucket *)left)->name;
	const char *b = ((const struct bucket *)right)->name;

	return a == lost_name || b == lost_name ? (a == lost_name) - (b == lost_name)
						: strcmp(a, b);
}

/* Links siblings in name order. It sorts the names, which are far fewer than the calls. */
static int link_children(struct calltree *tree, struct error *err)
{
	struct bucket *buckets = allocate(tree->name_count * sizeof(*buckets), err);

	if (!buckets)
		return -1;
	for (uint32_t i = 0; i < tree->name_count; i++)
		buckets[i].name = tree->names[i];
	for (uint32_t i = 1; i < tree->call_count; i++) {
		struct bucket *bucket = &buckets[tree->frames[tree->calls[i].first_frame]];

		tree->calls[i].next_sibling = bucket->first;
		bucket->first = i;
	}
	qsort(buckets, tree->name_count, sizeof(*buckets), by_name);
	for (uint32_t i = tree->name_count; i-- > 0;)
		for (uint32_t index = buckets[i].first, next; index; index = next) {
			struct call_node *call = &tree->calls[index];

			next = call->next_sibling;
			call->next_sibling = tree->calls[call->parent].first_child;
			tree->calls[call->parent].first_child = index;
		}
	free(buckets);
	return 0;
}

/*
 * Converts the periods of a call and its callees to samples, and returns their total. Rounding each
 * slot's running sum, not each term, keeps `self` and `total` within one sample of the true share,
 * and makes the slot's sum exact.
 */
static uint64_t scale_periods(struct builder *builder, uint32_t index)
{
	struct call_node *calls = builder->tree->calls, *call = &calls[index];
	struct slot_sums *slot = &builder->slots[call->slot];

	if (call->self) {
		const uint64_t before = slot->scaled_samples;

		slot->scaled_periods += call->self;
		const unsigned __int128 exact =
			(unsigned __int128)slot->scaled_periods * slot->samples;
		slot->scaled_samples = (uint64_t)((exact + slot->periods / 2) / slot->periods);
		call->self = slot->scaled_samples - before;
	} else if (index && index == builder->tree->lost_call) {
		call->self = builder->tree->totals.lost;
	}
	call->total = call->self;
	for (uint32_t child = call->first_child; child; child = calls[child].next_sibling)
		call->total += scale_periods(builder, child);
	return call->total;
}

int calltree_build(struct calltree *tree, const struct view *view, uint64_t max_bytes,
		   struct error *err)
{
	struct builder builder = { tree, max_bytes, .name_indexes = PAIRMAP_OF(uint32_t) };

	*tree = (struct calltree){ 0 };
	samples_init(&builder.samples, view, &tree->pool);
	const int result = add_samples(&builder, view, err);
	samples_free(&builder.samples);
	pairmap_clear(&builder.name_indexes);
	free(builder.children);
	free(builder.cache);
	if (result < 0 || link_children(tree, err) < 0)
		return -1;
	scale_periods(&builder, 0);
	return 0;
}

void calltree_free(struct calltree *tree)
{
	free(tree->calls);
	free(tree->frames);
	free(tree->names);
	name_pool_free(&tree->pool);
	text_free(&tree->events);
}

uint32_t calltree_next(const struct calltree *tree, uint32_t call)
{
	if (tree->calls[call].first_child)
		return tree->calls[call].first_child;
	while (call && !tree->calls[call].next_sibling)
		call = tree->calls[call].parent;
	return tree->calls[call].next_sibling;
}

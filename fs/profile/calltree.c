#include "fs/profile/calltree.h"

#include "fs/profile/samples.h"
#include "pmc/base/array.h"

#include <stdio.h>

void calltree_free(struct calltree *tree)
{
	free(tree->strings);
	free(tree->mappings);
	free(tree->frames);
	free(tree->chains);
	free(tree->calls);
	free(tree->slots);
	name_pool_free(&tree->pool);
}

uint64_t calltree_bytes(const struct calltree *tree)
{
	return tree->string_count * sizeof(*tree->strings) +
	       tree->mapping_count * sizeof(*tree->mappings) +
	       tree->frame_count * sizeof(*tree->frames) +
	       tree->chain_count * sizeof(*tree->chains) + tree->call_count * sizeof(*tree->calls) +
	       tree->slot_count * sizeof(*tree->slots) + tree->pool.bytes;
}

uint32_t calltree_next(const struct calltree *tree, uint32_t call)
{
	if (tree->calls[call].first_child)
		return tree->calls[call].first_child;
	while (call && !tree->calls[call].next_sibling)
		call = tree->calls[call].parent;
	return tree->calls[call].next_sibling;
}

unsigned calltree_stack(const struct calltree *tree, uint32_t call, uint32_t frames[MAX_STACK])
{
	const struct call_node *node = &tree->calls[call];
	const unsigned above = node->parent ? calltree_stack(tree, node->parent, frames) : 0;

	memcpy(frames + above, tree->chains + node->chain, node->frame_count * sizeof(*frames));
	return above + node->frame_count;
}

struct running_sum {
	uint64_t periods, samples;
};

/*
 * Rounding each slot's running sum, not each term, keeps every weight within one sample of the true
 * share, and makes the slot's sum exact.
 */
static uint64_t weigh(const struct calltree *tree, uint32_t index, struct running_sum *sums,
		      uint64_t *weights)
{
	const struct call_node *call = &tree->calls[index];

	if (call->periods) {
		const struct call_slot *slot = &tree->slots[call->slot];
		struct running_sum *sum = &sums[call->slot];
		const uint64_t before = sum->samples;

		sum->periods += call->periods;
		const unsigned __int128 exact =
			(unsigned __int128)sum->periods * calltree_slot_weight(tree, slot);
		sum->samples = (uint64_t)((exact + slot->periods / 2) / slot->periods);
		weights[index] = sum->samples - before;
	} else if (index && index == tree->lost_call) {
		weights[index] = tree->totals.lost;
	}
	for (uint32_t child = call->first_child; child; child = tree->calls[child].next_sibling)
		weights[index] += weigh(tree, child, sums, weights);
	return weights[index];
}

uint64_t *calltree_weights(const struct calltree *tree, struct error *err)
{
	uint64_t *weights = allocate(tree->call_count * sizeof(*weights), err);
	struct running_sum sums[MAX_SLOTS] = { 0 };

	if (weights)
		weigh(tree, 0, sums, weights);
	return weights;
}

/* Appends to one of the tree's arrays, and yields the item's index. */
#define APPEND(builder, items, count, item)                                                        \
	(ARRAY_GROW(items, count) ? ((items)[count] = (item), (count)++) : run_out(builder))

static uint32_t run_out(struct tree_builder *builder)
{
	builder->failed = true;
	return 0;
}

uint32_t calltree_string(struct tree_builder *builder, const char *string)
{
	struct calltree *tree = builder->tree;
	/* A symbol's name is in the pool already, and is known by its address. */
	uint32_t *known = pairmap_find(&builder->strings, (uintptr_t)string, 0);

	if (!*string)
		return 0;
	if (!known && (!(string = name_pool_add(&tree->pool, string)) ||
		       !(known = pairmap_add(&builder->strings, (uintptr_t)string, 0))))
		return run_out(builder);
	if (!*known)
		*known = APPEND(builder, tree->strings, tree->string_count, string);
	return *known;
}

uint32_t calltree_mapping(struct tree_builder *builder, struct call_mapping mapping)
{
	struct calltree *tree = builder->tree;

	if (!(builder->options & (TREE_ADDRESSES | TREE_BUILD_IDS)))
		mapping = (struct call_mapping){ .path = mapping.path };
	uint32_t *known =
		pairmap_add(&builder->mappings, (uint64_t)mapping.path << 32 | mapping.build_id,
			    mapping.offset);
	if (!known)
		return run_out(builder);
	if (!*known)
		*known = APPEND(builder, tree->mappings, tree->mapping_count, mapping);
	else if (tree->mappings[*known].size < mapping.size)
		tree->mappings[*known].size = mapping.size;
	return *known;
}

static void drop_details(struct tree_builder *builder, struct call_frame *frame)
{
	const bool is_hidden = frame->kind == CALL_KERNEL && builder->options & TREE_HIDE_KERNEL;

	if (is_hidden)
		frame->name = calltree_string(builder, "[kernel]");
	if (is_hidden || !(builder->options & TREE_ADDRESSES))
		frame->address = 0;
	if (!(builder->options & TREE_FILES)) {
		frame->kind = frame->kind == CALL_KERNEL ? CALL_FUNCTION : frame->kind;
		frame->mapping = 0;
	}
	if (!(builder->options & TREE_PROCESSES)) {
		frame->pid = 0;
		frame->cgroup = 0;
	}
}

uint32_t calltree_frame(struct tree_builder *builder, struct call_frame frame)
{
	struct calltree *tree = builder->tree;

	drop_details(builder, &frame);
	/* A frame has a function's fields or a thread's, and MAX_CALLS leaves a name's top bits 0.
	 */
	const uint64_t key = (uint64_t)frame.kind << 60 | (uint64_t)frame.name << 32 |
			     frame.mapping | frame.cgroup;
	uint32_t *known = pairmap_add(&builder->frames, key, frame.address | (uint32_t)frame.pid);
	if (!known)
		return run_out(builder);
	if (!*known) {
		const char *name = tree->strings[frame.name];

		frame.is_nameless = *name == '[' && !strstr(name, "+0x");
		*known = APPEND(builder, tree->frames, tree->frame_count, frame);
	}
	return *known;
}

uint32_t calltree_slot(struct tree_builder *builder, unsigned number, const char *event,
		       bool is_time)
{
	struct calltree *tree = builder->tree;
	char name[sizeof("[ctr4294967295 ]") + MAX_EVENT_NAME];

	for (uint32_t i = 0; i < tree->slot_count; i++)
		if (tree->slots[i].number == number)
			return i;
	snprintf(name, sizeof(name), "[ctr%02u %s]", number, event);
	const struct call_frame frame = { CALL_SLOT, .name = calltree_string(builder, name) };
	const struct call_slot slot = { number, calltree_string(builder, event),
					calltree_frame(builder, frame), .is_time = is_time };
	return APPEND(builder, tree->slots, tree->slot_count, slot);
}

uint32_t calltree_slot_like(struct tree_builder *builder, struct call_slot model)
{
	return calltree_slot(builder, model.number, builder->tree->strings[model.event],
			     model.is_time);
}

/* The hash table entry of the child whose first frame is `frame`, or the empty one to put it in. */
static uint32_t *find_child(const struct tree_builder *builder, uint32_t parent, uint32_t frame)
{
	const struct calltree *tree = builder->tree;

	/* The table's address seeds the hash, because profiled programs choose the keys. */
	for (size_t i = hash_pair(parent ^ (uintptr_t)builder->children, frame);; i++) {
		uint32_t *entry = &builder->children[i & (builder->child_capacity - 1)];
		const struct call_node *call = &tree->calls[*entry];

		if (!*entry || (call->parent == parent && tree->chains[call->chain] == frame))
			return entry;
	}
}

static void index_call(const struct tree_builder *builder, uint32_t index)
{
	const struct call_node *call = &builder->tree->calls[index];

	*find_child(builder, call->parent, builder->tree->chains[call->chain]) = index;
}

static int reserve_children(struct tree_builder *builder, struct error *err)
{
	if (builder->tree->call_count < builder->child_capacity / 2)
		return 0;
	free(builder->children);
	for (builder->child_capacity = 64;
	     builder->tree->call_count >= builder->child_capacity / 2;)
		builder->child_capacity *= 2;
	builder->children = allocate(builder->child_capacity * sizeof(*builder->children), err);
	if (!builder->children) {
		builder->child_capacity = 0;
		return -1;
	}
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
static int add_leaf(struct tree_builder *builder, uint32_t parent, const uint32_t *frames,
		    uint16_t count, struct error *err)
{
	struct calltree *tree = builder->tree;
	const struct call_node leaf = { parent, .chain = tree->chain_count, .frame_count = count };

	if (tree->chain_count + count > MAX_CALLS)
		return fail(err, E2BIG,
			    "the stacks have over %d different frames; read perf.data instead",
			    MAX_CALLS);
	for (unsigned i = 0; i < count; i++) {
		if (!ARRAY_GROW(tree->chains, tree->chain_count))
			return fail_memory(err);
		tree->chains[tree->chain_count++] = frames[i];
	}
	return add_call(tree, leaf, err);
}

/* Splits the call in hash table `entry`: its first `count` frames become its new parent. */
static int split_call(struct tree_builder *builder, uint32_t *entry, uint16_t count,
		      struct error *err)
{
	struct calltree *tree = builder->tree;
	const uint32_t lower = *entry;
	const struct call_node upper = { tree->calls[lower].parent,
					 .chain = tree->calls[lower].chain, .frame_count = count };

	if (add_call(tree, upper, err) < 0)
		return -1;
	tree->calls[lower].parent = *entry = tree->call_count - 1;
	tree->calls[lower].chain += count;
	tree->calls[lower].frame_count -= count;
	index_call(builder, lower);
	return 0;
}

static uint16_t collapse_runs(const struct calltree *tree, const uint32_t *frames, unsigned count,
			      uint32_t collapsed[MAX_STACK])
{
	uint16_t kept = 0;

	for (unsigned i = 0; i < count; i++)
		if (!i || frames[i] != frames[i - 1] || !tree->frames[frames[i]].is_nameless)
			collapsed[kept++] = frames[i];
	return kept;
}

uint64_t calltree_builder_bytes(const struct tree_builder *builder)
{
	return calltree_bytes(builder->tree) + pairmap_bytes(&builder->strings) +
	       pairmap_bytes(&builder->mappings) + pairmap_bytes(&builder->frames) +
	       builder->child_capacity * sizeof(*builder->children);
}

int calltree_add_stack(struct tree_builder *builder, const uint32_t *frames, unsigned count,
		       uint32_t *call, struct error *err)
{
	struct calltree *tree = builder->tree;
	uint32_t collapsed[MAX_STACK];
	uint16_t left = (uint16_t)count;

	if (builder->failed)
		return fail_memory(err);
	if (reserve_children(builder, err) < 0)
		return -1;
	if (builder->options & TREE_COLLAPSE) {
		left = collapse_runs(tree, frames, count, collapsed);
		frames = collapsed;
	}
	for (*call = 0; left;) {
		uint32_t *entry = find_child(builder, *call, *frames);

		if (!*entry) {
			if (add_leaf(builder, *call, frames, left, err) < 0)
				return -1;
			*call = *entry = tree->call_count - 1;
			break;
		}

		const struct call_node *child = &tree->calls[*entry];
		uint16_t shared = 1;
		while (shared < left && shared < child->frame_count &&
		       tree->chains[child->chain + shared] == frames[shared])
			shared++;
		if (shared < child->frame_count && split_call(builder, entry, shared, err) < 0)
			return -1;
		*call = *entry;
		frames += shared;
		left -= shared;
	}
	return check_bytes(calltree_builder_bytes(builder), builder->max_bytes, err);
}

int calltree_begin(struct tree_builder *builder, struct calltree *tree, unsigned options,
		   uint64_t max_bytes, struct error *err)
{
	*tree = (struct calltree){ 0 };
	*builder = (struct tree_builder){ tree,
					  options,
					  max_bytes,
					  .strings = PAIRMAP_OF(uint32_t),
					  .mappings = PAIRMAP_OF(uint32_t),
					  .frames = PAIRMAP_OF(uint32_t) };
	APPEND(builder, tree->strings, tree->string_count, "");
	APPEND(builder, tree->mappings, tree->mapping_count, (struct call_mapping){ 0 });
	const struct call_frame all = { CALL_REMARK, .name = calltree_string(builder, "all") };
	const uint32_t root = APPEND(builder, tree->frames, tree->frame_count, all);
	return builder->failed ? fail_memory(err) : add_leaf(builder, 0, &root, 1, err);
}

/* Replaces one of the tree's arrays, with the capacity that ARRAY_GROW expects. */
static void *copy_array(struct tree_builder *builder, void *old, const void *items, uint32_t count,
			size_t item_size)
{
	size_t capacity = 1;

	while (capacity < count)
		capacity *= 2;
	void *copy = reallocarray(old, capacity, item_size);
	builder->failed |= !copy;
	return copy && count ? memcpy(copy, items, count * item_size) : copy ?: old;
}

/* Each string, mapping and frame is unique, so adding them in order gives them the same index. */
int calltree_copy(struct tree_builder *builder, const struct calltree *from, struct error *err)
{
	struct calltree *tree = builder->tree, copy = *from;

	for (uint32_t i = 1; i < from->string_count; i++)
		calltree_string(builder, from->strings[i]);
	for (uint32_t i = 1; i < from->mapping_count && !builder->failed; i++)
		calltree_mapping(builder, from->mappings[i]);
	for (uint32_t i = 1; i < from->frame_count && !builder->failed; i++)
		calltree_frame(builder, from->frames[i]);
	tree->chains = copy.chains = copy_array(builder, tree->chains, from->chains,
						from->chain_count, sizeof(*from->chains));
	tree->calls = copy.calls = copy_array(builder, tree->calls, from->calls, from->call_count,
					      sizeof(*from->calls));
	tree->slots = copy.slots = copy_array(builder, tree->slots, from->slots, from->slot_count,
					      sizeof(*from->slots));
	if (builder->failed)
		return fail_memory(err);
	copy.strings = tree->strings;
	copy.mappings = tree->mappings;
	copy.frames = tree->frames;
	copy.pool = tree->pool;
	*tree = copy;
	return 0;
}

void calltree_discard(struct tree_builder *builder)
{
	calltree_end(builder, -1, &(struct error){ 0 });
	calltree_free(builder->tree);
	*builder->tree = (struct calltree){ 0 };
}

void calltree_move(struct tree_builder *to, struct tree_builder *from)
{
	struct calltree *tree = to->tree;

	calltree_discard(to);
	*tree = *from->tree;
	*to = *from;
	to->tree = tree;
	*from->tree = (struct calltree){ 0 };
}

/* The calls that start with one frame, in a list through next_sibling. */
struct bucket {
	const char *name;
	bool is_last;
	uint32_t first;
};

static int by_name(const void *left, const void *right)
{
	const struct bucket *a = left, *b = right;

	return a->is_last != b->is_last ? a->is_last - b->is_last : strcmp(a->name, b->name);
}

/* Links siblings in name order. It sorts the frames, which are far fewer than the calls. */
int calltree_link(struct calltree *tree, struct error *err)
{
	struct bucket *buckets = allocate(tree->frame_count * sizeof(*buckets), err);

	if (!buckets)
		return -1;
	for (uint32_t i = 0; i < tree->frame_count; i++)
		buckets[i] = (struct bucket){ tree->strings[tree->frames[i].name],
					      .is_last = tree->frames[i].kind == CALL_REMARK };
	for (uint32_t i = 0; i < tree->call_count; i++)
		tree->calls[i].first_child = 0;
	for (uint32_t i = 1; i < tree->call_count; i++) {
		struct bucket *bucket = &buckets[tree->chains[tree->calls[i].chain]];

		tree->calls[i].next_sibling = bucket->first;
		bucket->first = i;
	}
	qsort(buckets, tree->frame_count, sizeof(*buckets), by_name);
	for (uint32_t i = tree->frame_count; i-- > 0;)
		for (uint32_t index = buckets[i].first, next; index; index = next) {
			struct call_node *call = &tree->calls[index];

			next = call->next_sibling;
			call->next_sibling = tree->calls[call->parent].first_child;
			tree->calls[call->parent].first_child = index;
		}
	free(buckets);
	return 0;
}

int calltree_end(struct tree_builder *builder, int result, struct error *err)
{
	pairmap_clear(&builder->strings);
	pairmap_clear(&builder->mappings);
	pairmap_clear(&builder->frames);
	free(builder->children);
	if (result < 0)
		return -1;
	return builder->failed ? fail_memory(err) : calltree_link(builder->tree, err);
}

#include "fs/profile/prune.h"

#include <sys/param.h>

enum {
	LARGE_BYTES = 64 << 20
};

/* With a `share` of 2, whether it has half of what is large. */
static bool is_large(const struct tree_builder *builder, unsigned share)
{
	return builder->tree->chain_count > MAX_CALLS / 2 / share ||
	       calltree_builder_bytes(builder) > MIN(builder->max_bytes / 2, LARGE_BYTES) / share;
}

/* The frames of a call's stack that at least `min_samples` pass through. */
static unsigned common_frames(const struct calltree *tree, const uint64_t *samples, uint32_t call,
			      uint64_t min_samples)
{
	unsigned count = 0;

	for (; call; call = tree->calls[call].parent)
		count += samples[call] >= min_samples ? tree->calls[call].frame_count : 0;
	return count;
}

static int add_pruned(struct tree_builder *builder, const struct calltree *from,
		      const uint64_t *samples, uint64_t min_samples, struct error *err)
{
	const struct call_frame pruned = { CALL_FUNCTION,
					   .name = calltree_string(builder, "[pruned]") };
	const uint32_t mark = calltree_frame(builder, pruned);
	const unsigned labels = from->slot_count > 1 ? 2 : 1; /* the thread, and the slot */
	uint32_t frames[MAX_STACK], call;

	for (uint32_t i = 1; i < from->call_count; i++) {
		if (!from->calls[i].samples)
			continue;
		unsigned count = calltree_stack(from, i, frames);
		unsigned kept = common_frames(from, samples, i, min_samples);

		if (!kept) { /* Rare processes of one name become one. */
			struct call_frame thread = from->frames[frames[0]];

			thread.pid = 0;
			frames[0] = calltree_frame(builder, thread);
		}
		kept = MAX(kept, labels);
		kept -= frames[kept - 1] == mark;
		if (kept + 2 < count) {
			frames[kept] = mark;
			frames[kept + 1] = frames[count - 1];
			count = kept + 2;
		}
		if (calltree_add_stack(builder, frames, count, &call, err) < 0)
			return -1;
		builder->tree->calls[call].slot = from->calls[i].slot;
		builder->tree->calls[call].samples += from->calls[i].samples;
		builder->tree->calls[call].periods += from->calls[i].periods;
	}
	return 0;
}

/* How many samples of its slot's mean period a call's own are worth. One long wait is not rare. */
static uint64_t mean_samples(const struct calltree *tree, const struct call_node *call)
{
	const struct call_slot *slot = &tree->slots[call->slot];

	return MAX(1, (uint64_t)((unsigned __int128)call->periods * slot->samples / slot->periods));
}

static int prune_once(struct tree_builder *builder, uint64_t min_samples, struct error *err)
{
	const struct calltree *from = builder->tree;
	struct calltree bare = *from, tree;
	struct call_node root = { .frame_count = 1 };
	struct tree_builder smaller;
	uint64_t *samples = allocate(from->call_count * sizeof(*samples), err);

	if (!samples)
		return -1;
	for (uint32_t i = 1; i < from->call_count; i++) {
		const uint64_t weight =
			from->calls[i].periods ? mean_samples(from, &from->calls[i]) : 0;

		for (uint32_t at = i; at && weight; at = from->calls[at].parent)
			samples[at] += weight;
	}
	bare.calls = &root;
	bare.call_count = bare.chain_count = 1;
	const bool is_done =
		calltree_begin(&smaller, &tree, builder->options, builder->max_bytes, err) == 0 &&
		calltree_copy(&smaller, &bare, err) == 0 &&
		add_pruned(&smaller, from, samples, min_samples, err) == 0;
	free(samples);
	if (is_done)
		calltree_move(builder, &smaller);
	else
		calltree_discard(&smaller);
	return is_done ? 0 : -1;
}

/* A tree that stays large has to grow by half before the next attempt, which keeps the cost linear.
 */
int calltree_prune(struct tree_builder *builder, uint64_t *pruned_bytes, struct error *err)
{
	if (!is_large(builder, 1) || calltree_bytes(builder->tree) < *pruned_bytes * 3 / 2)
		return 0;
	for (uint64_t min_samples = 4;
	     is_large(builder, 2) && min_samples / 4 <= builder->tree->totals.samples;
	     min_samples *= 4)
		if (prune_once(builder, min_samples, err) < 0)
			return -1;
	*pruned_bytes = calltree_bytes(builder->tree);
	return 0;
}

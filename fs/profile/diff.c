/*
 * `diff.svg`: the bank's flame graph, coloured by how each box's share differs from the baseline's.
 * The baseline's stacks join the bank's tree with no weight. Those that the bank lacks are added
 * again under [gone], where they are drawn.
 */

#include "fs/profile/baseline.h"
#include "fs/profile/flame.h"
#include "fs/profile/fold.h"
#include "fs/profile/fold_cache.h"
#include "fs/profile/samples.h"
#include "fs/profile/text_image.h"
#include "pmc/base/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
	NO_SLOT = MAX_SLOTS,
	/* A colour's weakest channel, from no change to a new or a gone box. */
	PALEST = 0xe8,
	DEEPEST = 0x60,
};

struct diff {
	struct flame flame;
	struct calltree tree;
	const struct baseline *baseline;
	bool shows_gone; /* the reader may see names that only the baseline has */

	/* Where the baseline's items are in the tree, by their own index. */
	uint32_t slots[MAX_SLOTS];
	uint32_t *frames;
	struct counterpart {
		uint32_t call, gone_call;
	} * calls;

	/* By the tree's index. The baseline is scaled to as many samples as the bank has. */
	uint64_t *widths;
	double *before;
	uint64_t scaled_samples;
};

/* One slot is compared with one, whatever they sample. Otherwise their events must be the same. */
static uint32_t match_slot(const struct calltree *tree, const struct calltree *old, uint32_t index,
			   const bool taken[MAX_SLOTS])
{
	if (tree->slot_count == 1 && old->slot_count == 1)
		return 0;
	for (uint32_t i = 0; i < tree->slot_count; i++)
		if (!taken[i] && strcmp(tree->strings[tree->slots[i].event],
					old->strings[old->slots[index].event]) == 0)
			return i;
	return NO_SLOT;
}

static void match_slots(struct diff *diff, struct tree_builder *builder)
{
	const struct calltree *old = &diff->baseline->tree;
	const bool is_empty = diff->tree.slot_count == 0;
	bool taken[MAX_SLOTS + 1] = { false };

	for (uint32_t i = 0; i < old->slot_count; i++) {
		const struct call_slot *slot = &old->slots[i];

		diff->slots[i] = is_empty ? calltree_slot(builder, slot->number,
							  old->strings[slot->event], slot->is_time)
					  : match_slot(&diff->tree, old, i, taken);
		taken[diff->slots[i]] = true;
	}
}

/* Translates one of the baseline's stacks into frames of the tree. Returns how many. */
static unsigned translate_stack(struct diff *diff, struct tree_builder *builder, uint32_t call,
				uint32_t *frames)
{
	const struct calltree *old = &diff->baseline->tree;
	uint32_t theirs[MAX_STACK];
	const unsigned depth = calltree_stack(old, call, theirs);
	unsigned count = 0;

	for (unsigned i = 0; i < depth; i++) {
		const struct call_frame *frame = &old->frames[theirs[i]];
		uint32_t *own = &diff->frames[theirs[i]];

		if (frame->kind == CALL_SLOT)
			continue;
		if (!*own)
			*own = calltree_frame(
				builder,
				(struct call_frame){ frame->kind,
						     .name = calltree_string(
							     builder, old->strings[frame->name]) });
		frames[count++] = *own;
		if (frame->kind == CALL_THREAD && diff->tree.slot_count > 1)
			frames[count++] =
				diff->tree.slots[diff->slots[old->calls[call].slot]].frame;
	}
	return count;
}

static int add_baseline(struct diff *diff, struct tree_builder *builder, struct error *err)
{
	const struct calltree *old = &diff->baseline->tree;
	/* A call whose chain starts here or later has none of the bank's samples. */
	const uint32_t own_chains = diff->tree.chain_count;
	const struct call_frame gone = { CALL_REMARK, .name = calltree_string(builder, "[gone]") };
	uint32_t frames[MAX_STACK] = { calltree_frame(builder, gone) };

	match_slots(diff, builder);
	if (builder->failed)
		return fail_memory(err);
	if (!(diff->frames = allocate(old->frame_count * sizeof(*diff->frames), err)) ||
	    !(diff->calls = allocate(old->call_count * sizeof(*diff->calls), err)))
		return -1;
	for (uint32_t i = 1; i < old->call_count; i++) {
		struct counterpart *own = &diff->calls[i];

		if (!old->calls[i].samples || diff->slots[old->calls[i].slot] == NO_SLOT)
			continue;
		const unsigned count = translate_stack(diff, builder, i, frames + 1);
		if (calltree_add_stack(builder, frames + 1, count, &own->call, err) < 0)
			return -1;
		if (diff->tree.calls[own->call].chain >= own_chains &&
		    calltree_add_stack(builder, frames, diff->shows_gone ? 1 + count : 1,
				       &own->gone_call, err) < 0)
			return -1;
	}
	return 0;
}

static int build_tree(struct diff *diff, const struct view *view, uint64_t max_bytes,
		      struct error *err)
{
	const struct baseline *baseline = diff->baseline;
	const unsigned hidden = baseline && !baseline->taker.privileged ? TREE_HIDE_KERNEL : 0;
	struct tree_builder builder;
	int result = calltree_begin(&builder, &diff->tree, TREE_COLLAPSE | hidden, max_bytes, err);

	if (result == 0)
		result = fold_into(&builder, view, err);
	if (result == 0 && baseline)
		result = add_baseline(diff, &builder, err);
	return calltree_end(&builder, result, err);
}

/* The weight that a slot of the baseline is scaled to. */
static uint64_t scaled_samples(const struct diff *diff, uint32_t slot)
{
	const uint64_t weight =
		calltree_slot_weight(&diff->tree, &diff->tree.slots[diff->slots[slot]]);

	return weight ? weight
		      : calltree_slot_weight(&diff->tree, &diff->baseline->tree.slots[slot]);
}

static void weigh_baseline(struct diff *diff)
{
	const struct calltree *old = &diff->baseline->tree;
	const struct call_node *calls = diff->tree.calls;
	double gone = 0;

	for (uint32_t i = 0; i < old->slot_count; i++)
		if (diff->slots[i] != NO_SLOT && !diff->tree.slots[diff->slots[i]].samples)
			diff->scaled_samples += scaled_samples(diff, i);
	for (uint32_t i = 0; (i = calltree_next(old, i));) {
		const struct call_node *call = &old->calls[i];

		if (!diff->calls[i].call)
			continue;
		const double weight = (double)call->periods /
				      (double)old->slots[call->slot].periods *
				      (double)scaled_samples(diff, call->slot);
		diff->before[0] += weight;
		for (uint32_t at = diff->calls[i].call; at; at = calls[at].parent)
			diff->before[at] += weight;
		if (!diff->calls[i].gone_call)
			continue;
		/* Rounding the running sum keeps many small stacks from vanishing. */
		const uint64_t width = (uint64_t)(llround(gone + weight) - llround(gone));
		gone += weight;
		diff->widths[0] += width;
		for (uint32_t at = diff->calls[i].gone_call; at; at = calls[at].parent) {
			diff->before[at] += weight;
			diff->widths[at] += width;
		}
	}
}

static bool is_gone(const struct calltree *tree, uint32_t call)
{
	while (tree->calls[call].parent)
		call = tree->calls[call].parent;
	return call && tree->frames[tree->chains[tree->calls[call].chain]].kind == CALL_REMARK;
}

/* The colour's depth is the change as a part of the larger share, so that it is full for a new box.
 */
static void describe_change(const struct flame *flame, uint32_t call, const char *name,
			    unsigned row, char colour[COLOUR_SIZE], struct text *out)
{
	const struct diff *diff = CONTAINER_OF(flame, struct diff, flame);
	const bool gone = is_gone(&diff->tree, call);
	const uint64_t samples = gone ? 0 : call ? diff->widths[call] : flame->whole;
	const double percent = 100.0 / (double)diff->scaled_samples;
	const double now = (double)samples * percent, before = diff->before[call] * percent;
	const double change = round((now - before) * 100) / 100;
	const bool compares = diff->before[0] > 0;

	(void)name;
	(void)row;
	if (gone)
		text_printf(out, "in stacks that only the baseline has: %.2f%% of it", before);
	else
		flame_add_width(out, flame, samples, now);
	if (compares && !gone)
		text_printf(out, "; baseline %.2f%%, %+.2f", before, change == 0 ? 0 : change);

	const double depth = compares ? fabs(now - before) / fmax(now, before) : 0;
	const uint8_t weak = (uint8_t)(PALEST - lround(depth * (PALEST - DEEPEST)));
	const uint8_t strong = (uint8_t)(PALEST + lround(depth * (UINT8_MAX - PALEST)));
	/* Some green keeps text legible on blue. */
	const uint8_t green = now > before ? weak : (uint8_t)(weak + (PALEST - weak) / 3);
	snprintf(colour, COLOUR_SIZE, "#%02x%02x%02x", now > before ? strong : weak, green,
		 now > before ? weak : strong);
}

static const char *explain(const struct diff *diff)
{
	if (!diff->baseline)
		return "There is no baseline. Write \"baseline ADDRESS\" to ctl.";
	if (diff->before[0] == 0)
		return "The baseline has no samples to compare with.";
	return "Red boxes have a larger share than in the baseline, and blue ones a smaller.";
}

static int draw_diff(struct diff *diff, const struct view *view, uint64_t max_bytes,
		     struct text *out, struct error *err)
{
	const uint64_t bytes = diff->tree.call_count * sizeof(*diff->before);

	if (check_bytes(bytes, max_bytes, err) < 0 ||
	    !(diff->widths = calltree_weights(&diff->tree, err)) ||
	    !(diff->before = allocate(bytes, err)))
		return -1;
	diff->scaled_samples = diff->widths[0];
	diff->flame = (struct flame){ &diff->tree, diff->widths, diff->widths[0], view,
				      .describe = describe_change };
	if (diff->baseline) {
		weigh_baseline(diff);
		diff->flame.baseline = &diff->baseline->tree;
		diff->flame.baseline_title = diff->baseline->address;
	}
	diff->flame.legend = explain(diff);
	return flame_draw(&diff->flame, max_bytes - bytes, out, err);
}

static struct image *diff_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	struct baseline *baseline = baseline_of(view->dir);
	const struct caller *reader = &view->caller;
	struct diff diff = {
		.baseline = baseline,
		.shows_gone = reader->privileged ||
			      (baseline && !baseline->taker.privileged &&
			       reader->uid == baseline->taker.uid && reader->uid != NOBODY),
	};
	struct text svg = { 0 };
	int result = build_tree(&diff, view, max_bytes, err);

	if (result == 0)
		result = draw_diff(&diff, view, max_bytes, &svg, err);
	free(diff.frames);
	free(diff.calls);
	free(diff.widths);
	free(diff.before);
	calltree_free(&diff.tree);
	baseline_unref(baseline);
	return text_image(&svg, result, max_bytes, err);
}

static uint64_t diff_version(const struct view *view)
{
	struct baseline *baseline = baseline_of(view->dir);
	const uint64_t serial = baseline ? baseline->serial : 0;

	baseline_unref(baseline);
	return hash_pair(fold_version(view), serial);
}

static const struct image_type diff_image = { diff_version, diff_render, NULL };
const struct file_type diff_file = { "diff.svg", FILE_PRIVATE, .image = &diff_image };

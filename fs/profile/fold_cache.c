#include "fs/profile/fold_cache.h"

#include "fs/profile/archive.h"
#include "fs/profile/fold.h"
#include "fs/profile/prune.h"
#include "pmc/base/array.h"
#include "pmc/base/heap.h"

#include <sys/param.h>

enum {
	QUOTA_SHARE = 4 /* a cache may take one part in this many of what its image may */
};

struct fold_cache {
	struct render_cache cache;
	bool has_tree;
	struct calltree tree;
	struct tree_builder builder;
	/* The logs or the periods that the tree has samples of: how many, and a hash of which. */
	size_t source_count;
	uint64_t sources;
	uint64_t pruned_bytes; /* for calltree_prune */

	/* For logs. Without a tree, only the symbols are kept, for their files to be checked. */
	struct samples samples;
	struct history_pos sidebands; /* those before this were known at the last fold */
	struct pairmap folded_ns;     /* the time of the latest sample, by pid */
};

static void drop_tree(struct fold_cache *cache)
{
	if (cache->has_tree)
		calltree_discard(&cache->builder);
	cache->has_tree = false;
	cache->source_count = cache->pruned_bytes = 0;
	cache->sidebands = (struct history_pos){ 0 };
	pairmap_clear(&cache->folded_ns);
	reader_free(&cache->samples.reader);
	reader_init(&cache->samples.reader);
}

/* Starts an empty tree like the builder's. */
static int restart(struct fold_cache *cache, const struct tree_builder *like, struct error *err)
{
	symbols_free(&cache->samples.symbols);
	drop_tree(cache);
	cache->has_tree = true;
	return calltree_begin(&cache->builder, &cache->tree, like->options, like->max_bytes, err);
}

static void destroy(struct render_cache *base)
{
	struct fold_cache *cache = CONTAINER_OF(base, struct fold_cache, cache);

	if (cache->has_tree)
		heap_trim_soon();
	drop_tree(cache);
	samples_free(&cache->samples);
	free(cache);
}

static bool is_current(struct render_cache *base, const struct view *view)
{
	struct fold_cache *cache = CONTAINER_OF(base, struct fold_cache, cache);

	if (symbols_are_current(&cache->samples.symbols, &view->caller))
		return true;
	drop_tree(cache);
	return false;
}

static uint64_t hash_logs(const struct recording *recording, size_t count)
{
	uint64_t hash = (uintptr_t)recording->history;

	for (size_t i = 0; i < MIN(count, recording->span_count); i++)
		hash = hash_pair(hash, recording->spans[i].log->serial);
	return hash;
}

/* Whether a record has arrived after a sample that it bears on, as those from /proc can. */
static bool has_late_sideband(struct fold_cache *cache)
{
	const struct recording *recording = &cache->samples.recording;

	while (cache->sidebands.index < recording->sideband_count) {
		const struct sideband *sideband =
			history_next(recording->history, &cache->sidebands);
		const uint64_t *folded_ns =
			sideband->kind == SIDEBAND_GAP
				? &cache->samples.reader.time_ns
				: pairmap_find(&cache->folded_ns, (uint64_t)sideband->pid, 0);

		if (folded_ns && sideband->time_ns <= *folded_ns)
			return true;
	}
	return false;
}

/* Returns 1 if the tree cannot take the new samples, and has to be started again. */
static int add_samples(struct fold_cache *cache, const struct view *view, struct error *err)
{
	struct samples *samples = &cache->samples;
	const uint32_t slot_count = cache->tree.slot_count;
	const bool continues = cache->source_count;
	struct folding folding = { 0 };
	struct reader_entry entry;
	uint64_t *folded_ns = NULL;
	pid_t pid = 0;

	if (continues && (hash_logs(&samples->recording, cache->source_count) != cache->sources ||
			  !symbols_are_current(&samples->symbols, &view->caller)))
		return 1;
	if (has_late_sideband(cache))
		return 1;
	symbols_use(&samples->symbols, samples->recording.history);
	cache->tree.doubts = 0;
	cache->tree.totals = samples->recording.totals;
	int result = reader_load(&samples->reader, &samples->recording, err) < 0
			     ? -1
			     : folding_begin(&folding, &cache->builder, samples, view->bank, err);
	if (result == 0 && continues && cache->tree.slot_count != slot_count)
		result = 1;
	while (result == 0 && (result = reader_next(&samples->reader, NEVER, &entry, err)) > 0) {
		result = continues && entry.is_too_late;
		if (result || !entry.sample)
			continue;
		if (!folded_ns || pid != entry.sample->pid)
			folded_ns = pairmap_add(&cache->folded_ns,
						(uint64_t)(pid = entry.sample->pid), 0);
		if (folded_ns)
			*folded_ns = MAX(*folded_ns, entry.time_ns);
		result = folded_ns ? folding_add(&folding, &entry, err) : fail_memory(err);
	}
	folding_end(&folding);
	cache->source_count = samples->recording.span_count;
	cache->sources = hash_logs(&samples->recording, cache->source_count);
	return result;
}

static uint64_t hash_periods(const struct selection *selection, size_t count)
{
	uint64_t hash = selection->resets;

	for (size_t i = 0; i < MIN(count, selection->count); i++)
		hash = hash_pair(hash, selection->periods[i]->serial);
	return hash;
}

/* The same for closed periods. The open one's slots are added too. */
static int add_periods(struct fold_cache *cache, const struct selection *selection,
		       const struct view *view, struct error *err)
{
	const uint32_t slot_count = cache->tree.slot_count;
	const size_t first = cache->source_count;

	if (first && hash_periods(selection, first) != cache->sources)
		return 1;
	for (size_t i = first; i < selection->count; i++)
		packed_add_slots(&cache->builder, selection->periods[i]->tree);
	if (selection->open)
		packed_add_slots(&cache->builder, selection->open);
	if (first && cache->tree.slot_count != slot_count)
		return 1;
	for (size_t i = first; i < selection->count; i++)
		if ((i && calltree_prune(&cache->builder, &cache->pruned_bytes, err) < 0) ||
		    packed_merge(&cache->builder, selection->periods[i]->tree, &view->caller, err) <
			    0)
			return -1;
	cache->source_count = selection->count;
	cache->sources = hash_periods(selection, selection->count);
	return 0;
}

static uint64_t cache_bytes(const struct fold_cache *cache)
{
	const struct replay *replay = cache->samples.reader.replay;

	return sizeof(*cache) + symbols_bytes(&cache->samples.symbols) +
	       (cache->has_tree ? calltree_builder_bytes(&cache->builder) : 0) +
	       (replay ? replay_bytes(replay) : 0) + pairmap_bytes(&cache->folded_ns);
}

/* Gives the builder the tree, or a copy if the tree is worth keeping. */
static int hand_over(struct fold_cache *cache, struct tree_builder *builder, bool will_grow,
		     struct error *err)
{
	if (will_grow && cache->source_count &&
	    cache_bytes(cache) <= builder->max_bytes / QUOTA_SHARE)
		return calltree_copy(builder, &cache->tree, err);
	calltree_move(builder, &cache->builder);
	cache->has_tree = false;
	symbols_drop_tables(&cache->samples.symbols);
	drop_tree(cache);
	return 0;
}

static int fold_with(struct fold_cache *cache, struct tree_builder *builder,
		     const struct view *view, struct error *err)
{
	const bool is_archived = archive_serves(view);
	const bool will_grow = view->cache && samples_are_live(view);
	struct selection selection = { 0 };
	int result = is_archived ? archive_select(&selection, view, err)
				 : samples_snapshot(&cache->samples, view, err);
	bool continues = cache->has_tree && cache->builder.options == builder->options;

	cache->builder.max_bytes = builder->max_bytes;
	for (bool is_done = result < 0; !is_done; continues = false) {
		result = !continues && restart(cache, builder, err) < 0 ? -1
			 : is_archived ? add_periods(cache, &selection, view, err)
				       : add_samples(cache, view, err);
		is_done = result <= 0;
	}
	/* The cache must not keep a reset from freeing the samples. */
	recording_free(&cache->samples.recording);
	if (result == 0)
		result = hand_over(cache, builder, will_grow, err);
	if (result == 0 && selection.open)
		result = packed_merge(builder, selection.open, &view->caller, err);
	selection_free(&selection);
	return result;
}

static struct fold_cache *take_cache(const struct view *view, struct error *err)
{
	struct render_cache *kept = view->cache ? *view->cache : NULL;

	if (kept) {
		*view->cache = NULL;
		return CONTAINER_OF(kept, struct fold_cache, cache);
	}
	struct fold_cache *cache = allocate(sizeof(*cache), err);
	if (!cache)
		return NULL;
	cache->cache = (struct render_cache){ is_current, .destroy = destroy };
	cache->folded_ns = PAIRMAP_OF(uint64_t);
	samples_init(&cache->samples, view, &cache->tree.pool);
	return cache;
}

static int add_losses(struct tree_builder *builder, struct error *err)
{
	if (!builder->tree->totals.lost || !(builder->options & TREE_LOSSES))
		return 0;
	const struct call_frame lost = { CALL_REMARK, .name = calltree_string(builder, "[lost]") };
	const uint32_t frame = calltree_frame(builder, lost);
	return calltree_add_stack(builder, &frame, 1, &builder->tree->lost_call, err);
}

int fold_into(struct tree_builder *builder, const struct view *view, struct error *err)
{
	struct fold_cache *cache = take_cache(view, err);

	if (!cache)
		return -1;
	if (!view->caller.privileged)
		builder->options |= TREE_HIDE_KERNEL;
	cache->samples.symbols.caller = view->caller;
	cache->samples.symbols.remembers = view->cache;
	const int result = fold_with(cache, builder, view, err);
	cache->cache.bytes = cache_bytes(cache);
	if (result == 0 && view->cache && (cache->has_tree || cache->samples.symbols.tables.count))
		*view->cache = &cache->cache;
	else
		destroy(&cache->cache);
	return result < 0 ? -1 : add_losses(builder, err);
}

int fold(struct calltree *tree, const struct view *view, unsigned options, uint64_t max_bytes,
	 struct error *err)
{
	struct tree_builder builder;
	int result = calltree_begin(&builder, tree, options, max_bytes, err);

	if (result == 0)
		result = fold_into(&builder, view, err);
	return calltree_end(&builder, result, err);
}

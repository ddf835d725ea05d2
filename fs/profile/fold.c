#include "fs/profile/fold.h"

#include "fs/profile/samples.h"

enum {
	CACHED_ADDRESSES = 16384,
	SHOWN_DOUBTS = DOUBT_MISSED | DOUBT_LATE | DOUBT_GAP,
};

struct folding {
	struct tree_builder *builder;
	struct samples samples;
	uint16_t slots[MAX_SLOTS]; /* the tree's index for each of the bank's */
	uint64_t last_periods[MAX_SLOTS];
	struct cached_frame {
		uint64_t address;
		space_id space;
		uint32_t frame;
	} * cache;
};

static uint32_t find_mapping(struct tree_builder *builder, const struct frame *frame)
{
	const struct mapping *mapping = frame->range.mapping;
	const char *path = frame->kind == FRAME_KERNEL	   ? "[kernel]"
			   : !mapping			   ? NULL
			   : mapping->dso->kind == DSO_JIT ? "[anon]"
							   : mapping->dso->path;

	if (!path || !(builder->options & TREE_FILES))
		return 0;
	return calltree_mapping(builder, (struct call_mapping){ calltree_string(builder, path) });
}

static int name_frame(struct folding *folding, const struct frame *frame, uint32_t *index,
		      struct error *err)
{
	struct tree_builder *builder = folding->builder;
	const char *name = symbols_name(&folding->samples.symbols, frame, err);

	if (!name)
		return -1;
	const struct call_frame named = { frame->kind == FRAME_KERNEL ? CALL_KERNEL : CALL_FUNCTION,
					  calltree_string(builder, name),
					  .mapping = find_mapping(builder, frame) };
	*index = calltree_frame(builder, named);
	return 0;
}

/* Frames are cached by address, since stacks repeat few addresses and symbol lookup is slow. */
static int find_frame(struct folding *folding, const struct reader_entry *entry, unsigned depth,
		      uint32_t *index, struct error *err)
{
	const uint64_t address = sample_address(entry->sample, depth);
	/* The two highest ids, which no process has, stand for the guest and the kernel. */
	const space_id space = depth >= entry->sample->kernel_depth ? entry->space
			       : entry->sample->in_guest	    ? UINT32_MAX - 1
								    : UINT32_MAX;
	struct cached_frame *cached = &folding->cache[hash_pair(space, address) % CACHED_ADDRESSES];

	if (!cached->frame || cached->address != address || cached->space != space) {
		const struct frame frame = reader_frame(&folding->samples.reader, entry, depth);

		*cached = (struct cached_frame){ address, space, 0 };
		if (name_frame(folding, &frame, &cached->frame, err) < 0)
			return -1;
	}
	*index = cached->frame;
	return 0;
}

static int add_sample(struct folding *folding, const struct reader_entry *entry, struct error *err)
{
	const struct sample *sample = entry->sample;
	struct tree_builder *builder = folding->builder;
	struct calltree *tree = builder->tree;
	const uint16_t index = folding->slots[entry->log->source.slot];
	struct call_slot *slot = &tree->slots[index];
	const struct call_frame thread = { CALL_THREAD,
					   .name = calltree_string(builder, entry->comm) };
	uint32_t frames[MAX_STACK], call;
	unsigned count = 0;

	frames[count++] = calltree_frame(builder, thread);
	if (tree->slot_count > 1)
		frames[count++] = slot->frame;
	for (unsigned i = sample->depth; i-- > 0;) {
		if (i && i < sample->kernel_depth && builder->options & TREE_HIDE_KERNEL)
			continue;
		if (find_frame(folding, entry, i, &frames[count++], err) < 0)
			return -1;
	}
	if (calltree_add_stack(builder, frames, count, &call, err) < 0)
		return -1;
	tree->calls[call].slot = index;
	tree->calls[call].samples++;
	tree->calls[call].periods += sample->period;
	tree->periods_vary |= slot->samples++ && folding->last_periods[index] != sample->period;
	folding->last_periods[index] = sample->period;
	slot->periods += sample->period;
	return 0;
}

static int add_slots(struct folding *folding, struct error *err)
{
	const struct recording *recording = &folding->samples.recording;
	const struct sample_source *sources[MAX_SLOTS] = { 0 };

	for (size_t i = 0; i < recording->span_count; i++)
		sources[recording->spans[i].log->source.slot] = &recording->spans[i].log->source;
	for (unsigned i = 0; i < MAX_SLOTS; i++)
		if (sources[i])
			folding->slots[i] =
				(uint16_t)calltree_slot(folding->builder, i, sources[i]->event);
	return folding->builder->failed ? fail_memory(err) : 0;
}

static int add_losses(struct tree_builder *builder, struct error *err)
{
	if (!builder->tree->totals.lost || !(builder->options & TREE_LOSSES))
		return 0;
	const struct call_frame lost = { CALL_REMARK, .name = calltree_string(builder, "[lost]") };
	uint32_t frame = calltree_frame(builder, lost);
	return calltree_add_stack(builder, &frame, 1, &builder->tree->lost_call, err);
}

/* The SHOWN_DOUBTS of all the slots that sample or still have samples. */
static int read_doubts(struct bank *bank, unsigned *doubts, struct error *err)
{
	struct recorder *recorder = bank_recorder(bank);
	struct tallies tallies;

	*doubts = 0;
	/* Only a bank that has sampled is read, since reading a GPU's counters can block. */
	if (!recorder)
		return 0;
	recorder_unref(recorder);
	if (bank_tally(bank, &tallies, err) < 0)
		return -1;
	for (size_t i = 0; i < tallies.count; i++)
		if (tallies.rows[i].sampling)
			*doubts |= tallies.rows[i].doubts & SHOWN_DOUBTS;
	tallies_free(&tallies);
	return 0;
}

static int add_samples(struct folding *folding, const struct view *view, struct error *err)
{
	struct calltree *tree = folding->builder->tree;
	struct reader_entry entry;
	int result;

	if (samples_load(&folding->samples, view, err) < 0 ||
	    read_doubts(view->bank, &tree->doubts, err) < 0 || add_slots(folding, err) < 0)
		return -1;
	tree->totals = folding->samples.recording.totals;
	if (add_losses(folding->builder, err) < 0 ||
	    (tree->slot_count &&
	     !(folding->cache = allocate(CACHED_ADDRESSES * sizeof(*folding->cache), err))))
		return -1;
	while ((result = reader_next(&folding->samples.reader, NEVER, &entry, err)) > 0)
		if (entry.sample && add_sample(folding, &entry, err) < 0)
			return -1;
	return result;
}

int fold_into(struct tree_builder *builder, const struct view *view, struct error *err)
{
	struct folding folding = { .builder = builder };

	if (!view->caller.privileged)
		builder->options |= TREE_HIDE_KERNEL;
	samples_init(&folding.samples, view, &builder->tree->pool);
	const int result = add_samples(&folding, view, err);
	samples_free(&folding.samples);
	free(folding.cache);
	return result;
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

/* A doubt can arise without a new sample. If the doubts are unknown, no cached image matches. */
uint64_t fold_version(const struct view *view)
{
	struct error ignored;
	unsigned doubts;

	if (read_doubts(view->bank, &doubts, &ignored) < 0)
		return clock_now_ns();
	return hash_pair(samples_version(view), doubts);
}

#include "fs/profile/fold.h"

#include "pmc/sample/decode.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/param.h>

enum {
	CACHED_ADDRESSES = 16384,
	SHOWN_DOUBTS = DOUBT_MISSED | DOUBT_LATE | DOUBT_GAP,
};

struct cached_frame {
	uint64_t address;
	space_id space;
	uint32_t frame;
};

/* Where one of the history's mappings is in the tree. */
struct place {
	uint32_t mapping;
	uint64_t shift; /* of its addresses */
};

static int find_build_id(struct folding *folding, const struct mapping *mapping, uint32_t *string,
			 struct error *err)
{
	const struct binary *binary;
	char hex[2 * MAX_BUILD_ID + 1] = "";

	if (symbols_binary(&folding->samples->symbols, mapping, &binary, err) < 0)
		return -1;
	for (size_t i = 0; binary && i < binary->build_id_size; i++)
		snprintf(hex + 2 * i, 3, "%02x", binary->build_id[i]);
	*string = calltree_string(folding->builder, hex);
	return 0;
}

/* Code that is in no file has a mapping of all addresses. A NULL mapping is the kernel's. */
static int add_mapping(struct folding *folding, const struct mapping *mapping, struct place *place,
		       struct error *err)
{
	struct tree_builder *builder = folding->builder;
	struct call_mapping added = { .size = UINT64_MAX };

	added.path = calltree_string(builder, !mapping			      ? "[kernel]"
					      : mapping->dso->kind == DSO_JIT ? "[anon]"
									      : mapping->dso->path);
	if (mapping && mapping->dso->kind == DSO_FILE &&
	    builder->options & (TREE_ADDRESSES | TREE_BUILD_IDS)) {
		added.start = mapping->start;
		added.size = mapping->end - mapping->start;
		added.offset = mapping->offset;
		if (find_build_id(folding, mapping, &added.build_id, err) < 0)
			return -1;
	}
	place->mapping = calltree_mapping(builder, added);
	place->shift = builder->tree->mappings[place->mapping].start - added.start;
	return 0;
}

/* Sets the mapping and the address. */
static int place_frame(struct folding *folding, const struct frame *frame,
		       struct call_frame *placed, struct error *err)
{
	const struct mapping *mapping = frame->range.mapping;

	if (!(folding->builder->options & TREE_FILES) || (!mapping && frame->kind != FRAME_KERNEL))
		return 0;
	struct place *place = pairmap_add(&folding->places, (uintptr_t)mapping, 0);
	if (!place)
		return fail_memory(err);
	if (!place->mapping && add_mapping(folding, mapping, place, err) < 0)
		return -1;
	placed->mapping = place->mapping;
	placed->address = frame->address + place->shift;
	return 0;
}

static int name_frame(struct folding *folding, const struct frame *frame, uint32_t *index,
		      struct error *err)
{
	const char *name = symbols_name(&folding->samples->symbols, frame, err);
	struct call_frame named = { .kind = frame->kind == FRAME_KERNEL ? CALL_KERNEL
									: CALL_FUNCTION };

	if (!name || place_frame(folding, frame, &named, err) < 0)
		return -1;
	named.name = calltree_string(folding->builder, name);
	*index = calltree_frame(folding->builder, named);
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
		const struct frame frame = reader_frame(&folding->samples->reader, entry, depth);

		*cached = (struct cached_frame){ address, space, 0 };
		if (name_frame(folding, &frame, &cached->frame, err) < 0)
			return -1;
	}
	*index = cached->frame;
	return 0;
}

static uint32_t find_thread(const struct folding *folding, const struct reader_entry *entry)
{
	struct tree_builder *builder = folding->builder;
	const struct target *target = folding->tallies.target;
	struct call_frame thread = { CALL_THREAD, calltree_string(builder, entry->comm),
				     .pid = entry->sample->pid };

	if (builder->options & TREE_PROCESSES)
		thread.cgroup = calltree_string(
			builder, cgroup_names_path(&folding->samples->recording.history->cgroups,
						   entry->sample->cgroup)
					 ?: target && target->cgroup ? target->cgroup
								     : "");
	return calltree_frame(builder, thread);
}

static void note_time(struct calltree *tree, const struct reader_entry *entry)
{
	const uint64_t wall_ns = entry->time_ns + entry->log->wall_offset_ns;
	const uint64_t end_ns = MAX(tree->start_ns + tree->duration_ns, wall_ns);

	tree->start_ns = tree->start_ns ? MIN(tree->start_ns, wall_ns) : wall_ns;
	tree->duration_ns = end_ns - tree->start_ns;
}

/* A wait's innermost kernel frames are those of the BPF program that took the sample. */
static unsigned without_tracer(const struct calltree *tree, const uint32_t *frames, unsigned count,
			       unsigned kernel_depth)
{
	for (unsigned i = count - MIN(count, kernel_depth); i < count; i++) {
		const char *name = tree->strings[tree->frames[frames[i]].name];

		if (i > 1 && fnmatch("@(?(__)bpf_trace_*|__traceiter_*|bpf_prog_*)", name,
				     FNM_EXTMATCH) == 0)
			return i;
	}
	return count;
}

int folding_add(struct folding *folding, const struct reader_entry *entry, struct error *err)
{
	const struct sample *sample = entry->sample;
	struct tree_builder *builder = folding->builder;
	struct calltree *tree = builder->tree;
	const uint16_t index = folding->slots[entry->log->source.slot];
	struct call_slot *slot = &tree->slots[index];
	uint32_t frames[MAX_STACK], call;
	unsigned count = 0;

	frames[count++] = find_thread(folding, entry);
	if (tree->slot_count > 1 || builder->options & TREE_SLOTS)
		frames[count++] = slot->frame;
	for (unsigned i = sample->depth; i-- > 0;) {
		if (i && i < sample->kernel_depth && builder->options & TREE_HIDE_KERNEL)
			continue;
		if (find_frame(folding, entry, i, &frames[count++], err) < 0)
			return -1;
	}
	const bool is_wait = samples_waits(&entry->log->source.attr);
	if (is_wait)
		count = without_tracer(tree, frames, count, sample->kernel_depth);
	tree->has_waits |= is_wait;
	if (calltree_add_stack(builder, frames, count, &call, err) < 0)
		return -1;
	tree->calls[call].slot = index;
	tree->calls[call].samples++;
	tree->calls[call].periods += sample->period;
	tree->periods_vary |= slot->periods != slot->samples++ * sample->period;
	slot->periods += sample->period;
	note_time(tree, entry);
	return 0;
}

static bool counts_time(const struct tallies *tallies, unsigned slot)
{
	for (size_t i = 0; i < tallies->count; i++)
		if (tallies->rows[i].slot == slot)
			return strcmp(tallies->rows[i].event->unit, "ns") == 0;
	return false;
}

static int add_slots(struct folding *folding, struct error *err)
{
	const struct recording *recording = &folding->samples->recording;
	const struct sample_source *sources[MAX_SLOTS] = { 0 };

	for (size_t i = 0; i < recording->span_count; i++)
		sources[recording->spans[i].log->source.slot] = &recording->spans[i].log->source;
	for (unsigned i = 0; i < MAX_SLOTS; i++)
		if (sources[i])
			folding->slots[i] =
				(uint16_t)calltree_slot(folding->builder, i, sources[i]->event,
							counts_time(&folding->tallies, i));
	return folding->builder->failed ? fail_memory(err) : 0;
}

/* Only a bank that has sampled is read, since reading a GPU's counters can block. */
static int read_tallies(struct bank *bank, struct tallies *tallies, struct error *err)
{
	struct recorder *recorder = bank_recorder(bank);

	*tallies = (struct tallies){ 0 };
	if (!recorder)
		return 0;
	recorder_unref(recorder);
	return bank_tally(bank, tallies, err);
}

/* Of all the slots that sample or still have samples. */
static unsigned shown_doubts(const struct tallies *tallies)
{
	unsigned doubts = 0;

	for (size_t i = 0; i < tallies->count; i++)
		if (tallies->rows[i].sampling)
			doubts |= tallies->rows[i].doubts & SHOWN_DOUBTS;
	return doubts;
}

int folding_begin(struct folding *folding, struct tree_builder *builder, struct samples *samples,
		  struct bank *bank, struct error *err)
{
	*folding =
		(struct folding){ builder, .samples = samples, .places = PAIRMAP_OF(struct place) };
	if (!samples->symbols.caller.privileged)
		builder->options |= TREE_HIDE_KERNEL;
	if (read_tallies(bank, &folding->tallies, err) < 0 || add_slots(folding, err) < 0)
		return -1;
	builder->tree->doubts |= shown_doubts(&folding->tallies);
	if (builder->tree->slot_count &&
	    !(folding->cache = allocate(CACHED_ADDRESSES * sizeof(*folding->cache), err)))
		return -1;
	return 0;
}

void folding_end(struct folding *folding)
{
	tallies_free(&folding->tallies);
	free(folding->cache);
	pairmap_clear(&folding->places);
	*folding = (struct folding){ 0 };
}

/* A doubt can arise without a new sample. If the doubts are unknown, no cached image matches. */
uint64_t fold_version(const struct view *view)
{
	struct error ignored;
	struct tallies tallies;

	if (view->period)
		return samples_version(view);
	if (read_tallies(view->bank, &tallies, &ignored) < 0)
		return clock_now_ns();
	const unsigned doubts = shown_doubts(&tallies);
	tallies_free(&tallies);
	return hash_pair(samples_version(view), doubts);
}

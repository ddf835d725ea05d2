/*
 * The format is LEB128 numbers under deflate: the strings, the mappings, the frames, and the calls
 * in pre-order. A frame in a call is given as its rank among those that have followed the frame
 * before it, which is mostly 1; a 0 introduces a new one. One daemon hands these bytes to the next,
 * so a change to them needs a new STATE_VERSION.
 */
#include "fs/profile/packed_tree.h"

#include "pmc/event/event.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <zlib.h>

static void put(struct text *out, uint64_t number)
{
	do {
		const uint8_t byte = (uint8_t)((number & 127) | (number > 127 ? 128 : 0));

		text_append(out, &byte, 1);
	} while (number >>= 7);
}

static uint64_t get(const uint8_t **in)
{
	uint64_t number = 0;

	for (unsigned shift = 0;; shift += 7) {
		const uint8_t byte = *(*in)++;

		number |= (uint64_t)(byte & 127) << shift;
		if (byte < 128)
			return number;
	}
}

static void put_near(struct text *out, uint64_t number, uint64_t guess)
{
	put(out, number >= guess ? (number - guess) * 2 : (guess - number) * 2 - 1);
}

static uint64_t get_near(const uint8_t **in, uint64_t guess)
{
	const uint64_t code = get(in);

	return code % 2 ? guess - (code + 1) / 2 : guess + code / 2;
}

static uint64_t mean_period(const struct call_slot *slot)
{
	return slot->samples ? slot->periods / slot->samples : 0;
}

/* A string is the step to its number in the dictionary, or a step of 0 and, after all steps, its
 * text. */
static void put_strings(struct text *out, const struct calltree *tree,
			const struct dictionary *dictionary)
{
	struct text texts = { 0 };
	uint32_t last = 0;

	for (uint32_t i = 1; i < tree->string_count; i++) {
		const uint32_t number = dictionary_find(dictionary, tree->strings[i]);

		if (!number)
			text_append(&texts, tree->strings[i], strlen(tree->strings[i]) + 1);
		put_near(out, number ?: last, last);
		last = number ?: last;
	}
	text_append(out, texts.data, texts.length);
	out->failed |= texts.failed;
	text_free(&texts);
}

static void get_strings(const uint8_t **in, const char **strings, uint64_t count,
			const struct dictionary *dictionary)
{
	strings[0] = "";
	for (uint64_t i = 1, last = 0; i < count; i++) {
		const uint64_t number = get_near(in, last);

		strings[i] = number == last ? NULL : dictionary_name(dictionary, number);
		last = number;
	}
	for (uint64_t i = 1; i < count; i++) {
		if (strings[i])
			continue;
		strings[i] = (const char *)*in;
		*in += strlen(strings[i]) + 1;
	}
}

static void put_tables(struct text *out, const struct calltree *tree,
		       const struct dictionary *dictionary)
{
	uint32_t last_name = 0;
	uint32_t last_pid = 0;

	put(out, tree->string_count);
	put(out, tree->mapping_count);
	put(out, tree->frame_count);
	put_strings(out, tree, dictionary);
	for (uint32_t i = 1; i < tree->mapping_count; i++) {
		put(out, tree->mappings[i].path);
		put(out, tree->mappings[i].build_id);
		put(out, tree->mappings[i].offset);
		put(out, tree->mappings[i].start);
		put(out, tree->mappings[i].size);
	}
	for (const struct call_frame *frame = tree->frames + 1;
	     frame < tree->frames + tree->frame_count; frame++) {
		put(out, frame->kind);
		put_near(out, frame->name, last_name);
		last_name = MAX(last_name, frame->name);
		put(out, frame->kind == CALL_THREAD ? frame->cgroup : frame->mapping);
		if (frame->kind == CALL_THREAD) {
			put_near(out, (uint32_t)frame->pid, last_pid);
			last_pid = (uint32_t)frame->pid;
		}
	}
}

/* `ranks` is by frame and follower, and has each frame's number of followers at follower 0. */
static void put_frame(struct text *out, struct pairmap *ranks, uint32_t before, uint32_t frame)
{
	const uint32_t *known = pairmap_find(ranks, before, frame);

	put(out, known ? *known : 0);
	if (known)
		return;
	put_near(out, frame, before);
	uint32_t *count = pairmap_add(ranks, before, 0);
	const uint32_t next = count ? ++*count : 0;
	uint32_t *rank = pairmap_add(ranks, before, frame);
	if (rank)
		*rank = next;
	out->failed |= !next || !rank;
}

/* Threads have the same followers, so the root stands for them all. */
static uint32_t context_of(enum call_kind kind, uint32_t frame)
{
	return kind == CALL_THREAD ? 0 : frame;
}

/* Each stack with samples is given as a change to the previous one. */
static void put_stacks(struct text *out, const struct calltree *tree)
{
	struct pairmap ranks = PAIRMAP_OF(uint32_t);
	uint32_t frames[MAX_STACK], previous[MAX_STACK];
	unsigned previous_count = 0;

	for (uint32_t index = 0; (index = calltree_next(tree, index));) {
		const struct call_node *call = &tree->calls[index];
		unsigned shared = 0;

		if (!call->samples)
			continue;
		const unsigned count = calltree_stack(tree, index, frames);
		while (shared < MIN(count, previous_count) && frames[shared] == previous[shared])
			shared++;
		put(out, call->samples);
		if (tree->slot_count > 1)
			put(out, call->slot);
		put_near(out, call->periods, call->samples * mean_period(&tree->slots[call->slot]));
		put(out, previous_count - shared);
		put(out, count - shared);
		for (unsigned i = shared; i < count; i++) {
			const uint32_t before = i ? frames[i - 1] : 0;

			put_frame(out, &ranks, context_of(tree->frames[before].kind, before),
				  frames[i]);
			previous[i] = frames[i];
		}
		previous_count = count;
	}
	put(out, 0);
	pairmap_clear(&ranks);
}

/* Copies the slots and their events' names. */
static struct packed_tree *wrap(const struct packed_tree *model, const struct packed_slot *slots)
{
	size_t bytes = sizeof(*model) + model->slot_count * sizeof(*slots);

	for (uint32_t i = 0; i < model->slot_count; i++)
		bytes += strlen(slots[i].event) + 1;
	struct packed_tree *packed = malloc(bytes);
	if (!packed)
		return NULL;
	*packed = *model;
	packed->bytes = model->bytes ?: bytes + model->deflated_size;
	char *rest = (char *)(packed->slots + model->slot_count);
	for (uint32_t i = 0; i < model->slot_count; i++) {
		packed->slots[i] = (struct packed_slot){ slots[i].slot, rest, false };
		rest = stpcpy(rest, slots[i].event) + 1;
	}
	return packed;
}

struct packed_tree *tree_pack(struct calltree *tree, struct dictionary *dictionary, uid_t namer,
			      struct error *err)
{
	struct packed_tree *packed = NULL;
	struct text plain = { 0 };

	if (calltree_link(tree, err) < 0)
		return NULL;
	put_tables(&plain, tree, dictionary);
	put_stacks(&plain, tree);
	uLongf size = compressBound(plain.length);
	uint8_t *deflated = plain.failed ? NULL : malloc(size);
	if (deflated &&
	    compress(deflated, &size, (const uint8_t *)plain.data, plain.length) == Z_OK) {
		struct packed_slot slots[MAX_SLOTS];

		for (uint32_t i = 0; i < tree->slot_count; i++)
			slots[i] =
				(struct packed_slot){ tree->slots[i],
						      tree->strings[tree->slots[i].event], false };
		packed = wrap(&(struct packed_tree){ .namer = namer,
						     .start_ns = tree->start_ns,
						     .duration_ns = tree->duration_ns,
						     .totals = tree->totals,
						     .doubts = tree->doubts,
						     .periods_vary = tree->periods_vary,
						     .has_waits = tree->has_waits,
						     .slot_count = tree->slot_count,
						     .deflated_size = size,
						     .inflated_size = plain.length },
			      slots);
	}
	/* A copy of the right size leaves no gap in the heap. */
	if (packed && (packed->deflated = malloc(size))) {
		memcpy(packed->deflated, deflated, size);
		packed->dictionary = dictionary_ref(dictionary);
	} else {
		free(packed);
		packed = NULL;
		(void)fail_memory(err);
	}
	free(deflated);
	text_free(&plain);
	return packed;
}

void packed_free(struct packed_tree *packed)
{
	if (!packed)
		return;
	if (packed->record_id)
		state_drop(RECORD_PERIOD, packed->record_id);
	dictionary_unref(packed->dictionary);
	free(packed->deflated);
	free(packed);
}

static uint32_t find_slot(struct tree_builder *builder, const struct packed_slot *packed)
{
	struct call_slot slot = packed->slot;

	slot.event = calltree_string(builder, packed->event);
	return calltree_slot_like(builder, slot);
}

void packed_add_slots(struct tree_builder *builder, const struct packed_tree *packed)
{
	for (uint32_t i = 0; i < packed->slot_count; i++)
		if (!packed->slots[i].is_dropped)
			find_slot(builder, &packed->slots[i]);
}

struct merged_frame {
	enum call_kind kind;
	uint32_t frame; /* in the builder's tree */
};

struct merging {
	struct tree_builder *builder;
	const struct packed_tree *packed;
	const uint8_t *in;
	bool hides_names;
	struct merged_frame *frames;
	struct pairmap followers; /* by frame and rank; rank 0 has their number */
	int slots[MAX_SLOTS];	  /* in the builder's tree, or -1 */
};

static uint32_t name_by_file(struct tree_builder *builder, const char *path)
{
	const char *slash = strrchr(path, '/');
	char name[NAME_MAX + sizeof("[]")];

	snprintf(name, sizeof(name), slash ? "[%.255s]" : "%.255s", slash ? slash + 1 : path);
	return calltree_string(builder, name);
}

struct merged_mapping {
	const char *path;
	uint32_t mapping;
};

static void get_frames(struct merging *merging, uint32_t count, const char *const *strings,
		       const struct merged_mapping *mappings)
{
	struct tree_builder *builder = merging->builder;
	const uint8_t **in = &merging->in;
	uint64_t last_name = 0, last_pid = 0;

	for (uint32_t i = 1; i < count; i++) {
		struct call_frame frame = { .kind = (enum call_kind)get(in) };
		const uint64_t name = get_near(in, last_name), detail = get(in);

		last_name = MAX(last_name, name);
		if (frame.kind == CALL_THREAD) {
			frame.cgroup = calltree_string(builder, strings[detail]);
			frame.pid = (pid_t)(last_pid = get_near(in, last_pid));
		} else {
			frame.mapping = mappings[detail].mapping;
		}
		/* A tree's strings can reach its reader, so a hidden one is never added. */
		if (frame.kind == CALL_KERNEL && builder->options & TREE_HIDE_KERNEL)
			frame.name = 0;
		else if (frame.kind == CALL_FUNCTION && mappings[detail].path &&
			 merging->hides_names)
			frame.name = name_by_file(builder, mappings[detail].path);
		else
			frame.name = calltree_string(builder, strings[name]);
		merging->frames[i] =
			(struct merged_frame){ frame.kind, calltree_frame(builder, frame) };
	}
}

static int get_tables(struct merging *merging, struct error *err)
{
	struct tree_builder *builder = merging->builder;
	const uint8_t **in = &merging->in;
	const uint64_t string_count = get(in), mapping_count = get(in), frame_count = get(in);
	const char **strings = calloc(string_count, sizeof(*strings));
	struct merged_mapping *mappings = calloc(mapping_count, sizeof(*mappings));

	merging->frames = calloc(frame_count, sizeof(*merging->frames));
	if (strings && mappings && merging->frames) {
		get_strings(in, strings, string_count, merging->packed->dictionary);
		for (uint64_t i = 1; i < mapping_count; i++) {
			struct call_mapping mapping;

			mappings[i].path = strings[get(in)];
			mapping.path = calltree_string(builder, mappings[i].path);
			const char *build_id = strings[get(in)];
			mapping.build_id =
				calltree_string(builder, merging->hides_names ? "" : build_id);
			mapping.offset = get(in);
			mapping.start = get(in);
			mapping.size = get(in);
			mappings[i].mapping = calltree_mapping(builder, mapping);
		}
		get_frames(merging, (uint32_t)frame_count, strings, mappings);
	} else {
		builder->failed = true;
	}
	free(strings);
	free(mappings);
	return builder->failed ? fail_memory(err) : 0;
}

/* 0 without memory. */
static uint32_t get_frame(struct merging *merging, uint32_t before)
{
	const uint64_t rank = get(&merging->in);

	if (rank)
		return *(const uint32_t *)pairmap_find(&merging->followers, before, rank);
	uint32_t *count = pairmap_add(&merging->followers, before, 0);
	uint32_t *frame = count ? pairmap_add(&merging->followers, before, ++*count) : NULL;
	return frame ? (*frame = (uint32_t)get_near(&merging->in, before)) : 0;
}

static int add_stack(const struct merging *merging, const uint32_t *stack, unsigned count,
		     struct call_node weight, struct error *err)
{
	struct tree_builder *builder = merging->builder;
	uint32_t frames[MAX_STACK], call;
	unsigned kept = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct merged_frame *frame = &merging->frames[stack[i]];

		if (frame->kind == CALL_SLOT && builder->tree->slot_count == 1 &&
		    !(builder->options & TREE_SLOTS))
			continue;
		if (frame->kind == CALL_KERNEL && builder->options & TREE_HIDE_KERNEL &&
		    i + 1 < count)
			continue;
		frames[kept++] = frame->frame;
	}
	if (calltree_add_stack(builder, frames, kept, &call, err) < 0)
		return -1;
	builder->tree->calls[call].slot = weight.slot;
	builder->tree->calls[call].samples += weight.samples;
	builder->tree->calls[call].periods += weight.periods;
	return 0;
}

static int get_stacks(struct merging *merging, struct error *err)
{
	const struct packed_tree *packed = merging->packed;
	const uint8_t **in = &merging->in;
	uint32_t stack[MAX_STACK] = { 0 };
	unsigned count = 0;

	for (uint64_t samples; (samples = get(in));) {
		const uint64_t slot = packed->slot_count > 1 ? get(in) : 0;
		const uint64_t periods =
			get_near(in, samples * mean_period(&packed->slots[slot].slot));

		count -= (unsigned)get(in);
		for (uint64_t left = get(in); left > 0; left--, count++) {
			const uint32_t before = count ? stack[count - 1] : 0;

			stack[count] = get_frame(merging,
						 context_of(merging->frames[before].kind, before));
			if (!stack[count])
				return fail_memory(err);
		}
		const struct call_node weight = { .slot = (uint16_t)merging->slots[slot],
						  .samples = samples,
						  .periods = periods };
		if (merging->slots[slot] >= 0 && add_stack(merging, stack, count, weight, err) < 0)
			return -1;
	}
	return 0;
}

static void add_totals(struct merging *merging)
{
	const struct packed_tree *packed = merging->packed;
	struct calltree *tree = merging->builder->tree;
	const uint64_t end_ns =
		MAX(tree->start_ns + tree->duration_ns, packed->start_ns + packed->duration_ns);
	bool is_live = false;

	for (uint32_t i = 0; i < packed->slot_count; i++) {
		const struct call_slot *from = &packed->slots[i].slot;

		merging->slots[i] = -1;
		if (packed->slots[i].is_dropped)
			continue;
		is_live = true;
		tree->has_waits |= packed->has_waits && event_name_is_wait(packed->slots[i].event);
		merging->slots[i] = (int)find_slot(merging->builder, &packed->slots[i]);
		struct call_slot *to = &tree->slots[merging->slots[i]];
		tree->periods_vary |=
			to->samples && from->samples && mean_period(to) != mean_period(from);
		to->samples += from->samples;
		to->periods += from->periods;
		to->lost += from->lost;
		tree->totals.samples += from->samples;
		tree->totals.lost += from->lost;
	}
	tree->start_ns = tree->start_ns ? MIN(tree->start_ns, packed->start_ns) : packed->start_ns;
	tree->duration_ns = end_ns - tree->start_ns;
	if (!is_live && packed->slot_count)
		return;
	tree->totals.throttled += packed->totals.throttled;
	tree->totals.unwound += packed->totals.unwound;
	tree->totals.truncated += packed->totals.truncated;
	tree->doubts |= packed->doubts;
	tree->periods_vary |= packed->periods_vary;
}

static bool inflate_tree(const struct packed_tree *packed, uint8_t *plain)
{
	uLongf size = packed->inflated_size;
	uint8_t *copy = packed->deflated ? NULL : malloc(packed->deflated_size);
	const bool is_read =
		packed->deflated || (copy && state_read_tail(RECORD_PERIOD, packed->record_id, copy,
							     packed->deflated_size));
	const bool is_done = is_read && uncompress(plain, &size, copy ?: packed->deflated,
						   packed->deflated_size) == Z_OK;

	free(copy);
	return is_done;
}

int packed_merge(struct tree_builder *builder, const struct packed_tree *packed,
		 const struct caller *reader, struct error *err)
{
	uint8_t *plain = builder->failed ? NULL : malloc(packed->inflated_size);
	struct merging merging = { builder, packed, plain,
				   .hides_names = !reader->privileged &&
						  (!packed->namer || reader->uid != packed->namer),
				   .followers = PAIRMAP_OF(uint32_t) };
	int result;

	if (plain && inflate_tree(packed, plain)) {
		add_totals(&merging);
		result = get_tables(&merging, err) < 0 ? -1 : get_stacks(&merging, err);
	} else {
		result = fail_memory(err);
	}
	pairmap_clear(&merging.followers);
	free(merging.frames);
	free(plain);
	return result;
}

static void transfer_slot(struct state_io *io, struct packed_slot *packed)
{
	struct call_slot *slot = &packed->slot;
	char *event = (char *)packed->event;

	STATE(io, slot->number, slot->is_time, slot->samples, slot->periods, slot->lost);
	state_string(io, &event);
	if (io->loading)
		packed->event = event;
}

/* Dictionaries only grow, so a tree needs no more than the id of its own. */
static bool transfer_dictionary(struct state_io *io, struct packed_tree *tree,
				struct dictionary **latest)
{
	const uint64_t id = state_number(io, tree->dictionary ? tree->dictionary->record_id : 0);

	if (!io->loading || !id)
		return true;
	if (!*latest || (*latest)->record_id != id) {
		dictionary_unref(*latest);
		*latest = dictionary_adopt(id);
	}
	tree->dictionary = dictionary_ref(*latest);
	return *latest;
}

bool packed_transfer(struct state_io *io, struct packed_tree **packed, struct dictionary **latest)
{
	struct packed_tree model = { 0 }, *tree = io->loading ? &model : *packed;
	struct packed_slot slots[MAX_SLOTS] = { 0 };

	STATE(io, tree->bytes, tree->namer, tree->start_ns, tree->duration_ns, tree->doubts,
	      tree->periods_vary, tree->has_waits, tree->slot_count);
	STATE(io, tree->totals.throttled, tree->totals.unwound, tree->totals.truncated,
	      tree->deflated_size, tree->inflated_size);
	const bool is_whole = transfer_dictionary(io, tree, latest);
	for (uint32_t i = 0; i < tree->slot_count; i++)
		transfer_slot(io, io->loading ? &slots[i] : &tree->slots[i]);
	if (io->loading) {
		model.deflated = state_allocate(model.deflated_size);
		*packed = state_allocated(wrap(&model, slots));
		for (uint32_t i = 0; i < model.slot_count; i++)
			free((char *)slots[i].event);
	}
	state_bytes(io, tree->deflated, tree->deflated_size);
	return is_whole;
}

void packed_rely_on_record(struct packed_tree *packed)
{
	if (state_mode() != STATE_LIVE || !state_has(RECORD_PERIOD, packed->record_id))
		return;
	free(packed->deflated);
	packed->deflated = NULL;
}

void packed_adopt(const struct packed_tree *packed, struct tree_builder *builder,
		  struct calltree *tree, unsigned options)
{
	struct error err;

	if (calltree_begin(builder, tree, options, UINT64_MAX, &err) < 0)
		state_refuse(&err);
	packed_add_slots(builder, packed);
	if (packed_merge(builder, packed, &(struct caller){ .privileged = true }, &err) < 0)
		state_refuse(&err);
}

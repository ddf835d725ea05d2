#include "fs/sample/calltree.h"

#include "fs/sample/samples.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdlib.h>
#include <string.h>

struct builder {
	struct calltree *tree;
	struct samples samples;
	struct pairmap children; /* by parent and name */
	/* Different events must not add up, so each gets a frame if there are several. */
	const char *labels[MAX_SLOTS];
	unsigned label_count;
};

static int add_call(struct calltree *tree, uint32_t parent, const char *name, struct error *err)
{
	if (tree->count == MAX_CALLS)
		return fail(err, E2BIG,
			    "the stacks have over %d different frames; read perf.data instead",
			    MAX_CALLS);

	struct call *calls = array_grow(tree->calls, tree->count, sizeof(*calls));
	if (!calls)
		return fail_memory(err);
	tree->calls = calls;
	calls[tree->count++] = (struct call){ .name = name, .parent = parent };
	return 0;
}

/* Moves `*call` to its child of this name, and counts a sample there. */
static int descend(struct builder *builder, uint32_t *call, const char *name, struct error *err)
{
	uint32_t *child = name ? pairmap_add(&builder->children, *call, (uintptr_t)name) : NULL;

	if (!child)
		return fail_memory(err);
	if (!*child) {
		*child = builder->tree->count;
		if (add_call(builder->tree, *call, name, err) < 0)
			return -1;
	}
	*call = *child;
	builder->tree->calls[*call].total++;
	return 0;
}

static int add_sample(struct builder *builder, const struct entry *entry, struct error *err)
{
	struct samples *samples = &builder->samples;
	uint32_t call = 0;

	if (descend(builder, &call, name_pool_add(&builder->tree->names, entry->comm), err) < 0 ||
	    (builder->label_count > 1 &&
	     descend(builder, &call, builder->labels[entry->lane->origin.slot], err) < 0))
		return -1;
	for (unsigned i = entry->sample->depth; i-- > 0;) {
		/* To other users, the kernel is one frame. */
		if (i && i < entry->sample->kernel_depth && !samples->symbols.caller.privileged)
			continue;

		const struct frame frame = reader_frame(&samples->reader, entry, i);
		const char *name = symbols_name(&samples->symbols, &frame, err);
		if (!name || descend(builder, &call, name, err) < 0)
			return -1;
	}
	builder->tree->calls[call].self++;
	builder->tree->calls[0].total++;
	return 0;
}

static int label_slots(struct builder *builder, struct error *err)
{
	const struct recording *recording = &builder->samples.recording;
	struct text *events = &builder->tree->events;

	for (size_t i = 0; i < recording->span_count; i++) {
		const struct origin *origin = &recording->spans[i].lane->origin;
		struct text label = { 0 };

		if (builder->labels[origin->slot])
			continue;
		text_printf(events, "%s%s", builder->label_count++ ? ", " : "", origin->event);
		text_printf(&label, "[ctr%02u %s]", origin->slot, origin->event);
		if (!label.failed)
			builder->labels[origin->slot] =
				name_pool_add(&builder->tree->names, label.data);
		text_free(&label);
		if (!builder->labels[origin->slot] || events->failed)
			return fail_memory(err);
	}
	return 0;
}

static int by_name(const void *left, const void *right, void *calls)
{
	return strcmp(((struct call *)calls)[*(const uint32_t *)left].name,
		      ((struct call *)calls)[*(const uint32_t *)right].name);
}

static int link_children(struct calltree *tree, struct error *err)
{
	uint32_t *order = calloc(tree->count, sizeof(*order));

	if (!order)
		return fail_memory(err);
	for (uint32_t i = 0; i < tree->count; i++)
		order[i] = i;
	qsort_r(order + 1, tree->count - 1, sizeof(*order), by_name, tree->calls);
	for (uint32_t i = tree->count - 1; i > 0; i--) {
		struct call *call = &tree->calls[order[i]];

		call->next_sibling = tree->calls[call->parent].first_child;
		tree->calls[call->parent].first_child = order[i];
	}
	free(order);
	return 0;
}

static int add_samples(struct builder *builder, const struct view *view, struct error *err)
{
	struct entry entry;
	int result;

	if (add_call(builder->tree, 0, "all", err) < 0 ||
	    samples_load(&builder->samples, view, err) < 0 || label_slots(builder, err) < 0)
		return -1;
	builder->tree->totals = builder->samples.recording.totals;
	while ((result = reader_next(&builder->samples.reader, NEVER, &entry, err)) > 0)
		if (entry.sample && add_sample(builder, &entry, err) < 0)
			return -1;
	return result;
}

int calltree_build(struct calltree *tree, const struct view *view, struct error *err)
{
	struct builder builder = { .tree = tree, .children = PAIRMAP_OF(uint32_t) };

	*tree = (struct calltree){ 0 };
	samples_init(&builder.samples, view, &tree->names);
	const int result = add_samples(&builder, view, err);
	samples_free(&builder.samples);
	pairmap_clear(&builder.children);
	return result < 0 ? -1 : link_children(tree, err);
}

void calltree_free(struct calltree *tree)
{
	free(tree->calls);
	name_pool_free(&tree->names);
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

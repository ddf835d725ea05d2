/*
 * Each line is a stack, with a ; between its names. The tree of those must be the same after it is
 * packed and merged.
 */
#include "fs/profile/packed_tree.h"
#include "test/fuzz/fuzz.h"

static struct error err;

static void check(bool holds)
{
	if (!holds)
		abort();
}

/* The bytes of a name also decide the rest of its frame. */
static uint32_t add_frame(struct tree_builder *builder, const char *name, bool is_thread)
{
	struct call_frame frame = { is_thread	   ? CALL_THREAD
				    : *name == 'k' ? CALL_KERNEL
						   : CALL_FUNCTION,
				    .name = calltree_string(builder, name) };
	const char *path = strchr(name, '/');

	if (is_thread) {
		frame.pid = (pid_t)(hash_string(0, name) >> 42);
		frame.cgroup = calltree_string(builder, path ?: "");
	} else if (path) {
		frame.mapping = calltree_mapping(
			builder,
			(struct call_mapping){ calltree_string(builder, path),
					       calltree_string(builder, path + 1),
					       .start = hash_string(0, path), .size = 4096 });
	}
	return calltree_frame(builder, frame);
}

static void add_stack(struct tree_builder *builder, char *line)
{
	struct calltree *tree = builder->tree;
	const uint64_t hash = hash_string(0, line), period = hash >> (16 + hash % 48);
	const uint16_t slot = hash / 64 % 2;
	uint32_t frames[MAX_STACK] = { add_frame(builder, strsep(&line, ";"), true),
				       tree->slots[slot].frame };
	uint32_t count = 2, call;

	while (line && count < MAX_STACK)
		frames[count++] = add_frame(builder, strsep(&line, ";"), false);
	check(calltree_add_stack(builder, frames, count, &call, &err) == 0);
	tree->calls[call].slot = slot;
	tree->calls[call].samples++;
	tree->calls[call].periods += period;
	tree->slots[slot].samples++;
	tree->slots[slot].periods += period;
}

/* The sum is the same in any order, and however the stacks are divided among calls. */
static uint64_t fingerprint(const struct calltree *tree)
{
	uint32_t frames[MAX_STACK];
	uint64_t sum = 0;

	for (uint32_t call = 0; (call = calltree_next(tree, call));) {
		uint64_t hash = 0;

		for (unsigned i = calltree_stack(tree, call, frames); i-- > 0;) {
			const struct call_frame *frame = &tree->frames[frames[i]];
			const struct call_mapping *mapping = &tree->mappings[frame->mapping];

			hash = hash_pair(hash + frame->kind, (uint64_t)frame->pid + mapping->start);
			hash = hash_string(hash, tree->strings[frame->name]);
			hash = hash_string(hash, tree->strings[frame->cgroup]);
			hash = hash_string(hash, tree->strings[mapping->path]);
			hash = hash_string(hash, tree->strings[mapping->build_id]);
		}
		sum += hash * tree->calls[call].samples + ~hash * tree->calls[call].periods;
	}
	return sum;
}

static void check_packing(struct calltree *tree)
{
	struct dictionary *dictionary = dictionary_create();
	struct tree_builder builder;
	struct calltree merged;

	/* It keeps a name that comes twice. */
	for (uint32_t i = 2; i < 2 * tree->string_count; i++)
		if (i / 2 % 3)
			dictionary_learn(dictionary, tree->strings[i / 2]);
	struct packed_tree *packed = tree_pack(tree, dictionary, 0, &err);
	dictionary_retire(dictionary);
	check(packed && calltree_begin(&builder, &merged, PACKED_OPTIONS, UINT64_MAX, &err) == 0);
	packed_add_slots(&builder, packed);
	const int result =
		packed_merge(&builder, packed, &(struct caller){ .privileged = true }, &err);
	check(calltree_end(&builder, result, &err) == 0 &&
	      fingerprint(&merged) == fingerprint(tree));
	calltree_free(&merged);
	packed_free(packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup(size ? (const char *)data : "", size);
	struct tree_builder builder;
	struct calltree tree;

	check(calltree_begin(&builder, &tree, PACKED_OPTIONS, UINT64_MAX, &err) == 0);
	calltree_slot(&builder, 0, "cycles", false);
	calltree_slot(&builder, 5, "cpu-clock", true);
	for (char *rest = text; rest;)
		add_stack(&builder, strsep(&rest, "\n"));
	check(calltree_end(&builder, 0, &err) == 0);
	check_packing(&tree);
	calltree_free(&tree);
	free(text);
	return 0;
}

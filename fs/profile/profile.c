/* `profile`: folded stacks. The text is far larger than the tree, so each read makes its part. */

#include "fs/format/window.h"
#include "fs/profile/fold_cache.h"
#include "fs/profile/samples.h"
#include "pmc/base/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct line {
	uint64_t offset, weight;
	uint32_t call;
};

struct profile {
	struct image image;
	struct calltree tree;
	struct line *lines;
	size_t line_count;
};

static void put_stack(struct image_window *window, const struct calltree *tree,
		      const struct call_node *call)
{
	if (call->parent)
		put_stack(window, tree, &tree->calls[call->parent]);
	for (unsigned i = 0; i < call->frame_count; i++) {
		const char *name = calltree_name(tree, call, i);

		if (i || call->parent)
			window_put(window, ";", 1);
		window_put(window, name, strlen(name));
	}
}

static void put_line(struct image_window *window, const struct calltree *tree,
		     const struct line *line)
{
	char count[24];

	put_stack(window, tree, &tree->calls[line->call]);
	window_put(window, count,
		   (size_t)snprintf(count, sizeof(count), " %" PRIu64 "\n", line->weight));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the window writes to it */
static void profile_read(const struct image *image, char *buffer, uint64_t offset, size_t length)
{
	const struct profile *profile = CONTAINER_OF(image, struct profile, image);
	size_t i = window_seek(profile->lines, profile->line_count, sizeof(struct line), offset);
	struct image_window window = { buffer, offset, length,
				       length ? profile->lines[i].offset : offset };

	for (; !window_is_full(&window); i++)
		put_line(&window, &profile->tree, &profile->lines[i]);
}

static void profile_destroy(struct image *image)
{
	struct profile *profile = CONTAINER_OF(image, struct profile, image);

	calltree_free(&profile->tree);
	free(profile->lines);
	free(profile);
}

static int escape_names(struct calltree *tree, struct error *err)
{
	struct text escaped = { 0 };
	int result = 0;

	for (uint32_t i = 0; i < tree->string_count && result == 0; i++) {
		const char **name = &tree->strings[i];

		text_clear(&escaped);
		text_add_field(&escaped, *name, ';');
		if (!escaped.failed && escaped.length != strlen(*name))
			*name = name_pool_add(&tree->pool, escaped.data);
		if (escaped.failed || !*name)
			result = fail_memory(err);
	}
	text_free(&escaped);
	return result;
}

/* The weight of the samples that end at a call. */
static uint64_t own_weight(const struct calltree *tree, const uint64_t *weights, uint32_t call)
{
	uint64_t weight = weights[call];

	for (uint32_t child = tree->calls[call].first_child; child;
	     child = tree->calls[child].next_sibling)
		weight -= weights[child];
	return weight;
}

static int lay_out(struct profile *profile, const uint64_t *weights, uint64_t max_bytes,
		   struct error *err)
{
	struct image_window measure = { 0 };
	uint64_t bytes = sizeof(*profile) + calltree_bytes(&profile->tree);

	for (uint32_t call = 0; (call = calltree_next(&profile->tree, call));) {
		const struct line line = { measure.position,
					   own_weight(&profile->tree, weights, call), call };

		if (!line.weight)
			continue;
		bytes += sizeof(struct line);
		if (check_bytes(bytes, max_bytes, err) < 0)
			return -1;

		if (!ARRAY_GROW(profile->lines, profile->line_count))
			return fail_memory(err);
		profile->lines[profile->line_count++] = line;
		put_line(&measure, &profile->tree, &line);
	}
	profile->image = (struct image){ measure.position, profile_read, profile_destroy,
					 .own_bytes = bytes };
	return check_bytes(bytes, max_bytes, err);
}

static struct image *profile_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	struct profile *profile = allocate(sizeof(*profile), err);

	if (!profile)
		return NULL;
	uint64_t *weights = fold(&profile->tree, view, TREE_LOSSES, max_bytes, err) == 0
				    ? calltree_weights(&profile->tree, err)
				    : NULL;
	const bool is_done = weights && escape_names(&profile->tree, err) == 0 &&
			     lay_out(profile, weights, max_bytes, err) == 0;
	free(weights);
	if (is_done)
		return &profile->image;
	profile_destroy(&profile->image);
	return NULL;
}

static const struct image_type profile_image = { samples_version, profile_render,
						 samples_are_empty };
const struct file_type profile_file = { "profile", FILE_PRIVATE, .image = &profile_image };

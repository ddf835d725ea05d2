/* `profile`: folded stacks. Lines repeat their callers, so they are made as they are read. */

#include "fs/sample/calltree.h"
#include "fs/sample/samples.h"
#include "fs/sample/window.h"
#include "pmc/base/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct line {
	uint64_t offset;
	uint32_t call;
};

struct profile {
	struct image image;
	struct calltree tree;
	struct line *lines;
	size_t line_count;
};

static void put_stack(struct window *window, const struct call *calls, uint32_t call)
{
	if (calls[call].parent) {
		put_stack(window, calls, calls[call].parent);
		window_put(window, ";", 1);
	}
	window_put(window, calls[call].name, strlen(calls[call].name));
}

static void put_line(struct window *window, const struct call *calls, uint32_t call)
{
	char count[24];

	put_stack(window, calls, call);
	window_put(window, count,
		   (size_t)snprintf(count, sizeof(count), " %" PRIu64 "\n", calls[call].self));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the window writes to it */
static void profile_read(const struct image *image, char *buffer, uint64_t offset, size_t length)
{
	const struct profile *profile = CONTAINER_OF(image, struct profile, image);
	size_t i = window_seek(profile->lines, profile->line_count, sizeof(struct line), offset);
	struct window window = { buffer, offset, length,
				 length ? profile->lines[i].offset : offset };

	for (; !window_is_full(&window); i++)
		put_line(&window, profile->tree.calls, profile->lines[i].call);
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

	for (uint32_t i = 1; i < tree->count && result == 0; i++) {
		struct call *call = &tree->calls[i];

		text_clear(&escaped);
		text_add_field(&escaped, call->name, ';');
		if (!escaped.failed && escaped.length != strlen(call->name))
			call->name = name_pool_add(&tree->names, escaped.data);
		if (escaped.failed || !call->name)
			result = fail_memory(err);
	}
	text_free(&escaped);
	return result;
}

static int lay_out(struct profile *profile, struct error *err)
{
	struct window measure = { 0 };

	for (uint32_t call = 0; (call = calltree_next(&profile->tree, call));) {
		if (!profile->tree.calls[call].self)
			continue;

		struct line *lines =
			array_grow(profile->lines, profile->line_count, sizeof(*lines));
		if (!lines)
			return fail_memory(err);
		profile->lines = lines;
		lines[profile->line_count++] = (struct line){ measure.position, call };
		put_line(&measure, profile->tree.calls, call);
	}
	profile->image =
		(struct image){ measure.position, profile_read, .destroy = profile_destroy };
	return 0;
}

static struct image *profile_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	(void)max_bytes;
	struct profile *profile = allocate(sizeof(*profile), err);

	if (!profile)
		return NULL;
	if (calltree_build(&profile->tree, view, err) == 0 &&
	    escape_names(&profile->tree, err) == 0 && lay_out(profile, err) == 0)
		return &profile->image;
	profile_destroy(&profile->image);
	return NULL;
}

static const struct image_type profile_image = { samples_version, profile_render };
const struct file_type profile_file = { "profile", FILE_PRIVATE, .image = &profile_image };

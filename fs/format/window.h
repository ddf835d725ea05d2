#pragma once

/* For images that are generated piece by piece: copies only the range that a read asks for. */

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct image_window {
	char *buffer;
	uint64_t offset, length; /* the part of the contents that is wanted */
	uint64_t position;	 /* where the next piece goes */
};

static inline bool window_is_full(const struct image_window *window)
{
	return window->position >= window->offset + window->length;
}

static inline void window_put(struct image_window *window, const void *piece, uint64_t length)
{
	const uint64_t start = window->position, limit = window->offset + window->length;
	const uint64_t from = start > window->offset ? start : window->offset;
	const uint64_t to = start + length < limit ? start + length : limit;

	if (from < to)
		memcpy(window->buffer + (from - window->offset),
		       (const char *)piece + (from - start), to - from);
	window->position += length;
}

/* Binary search in items that begin with an ascending uint64_t, for the last at most `offset`. */
static inline size_t window_seek(const void *items, size_t count, size_t item_size, uint64_t offset)
{
	size_t low = 0;

	while (count - low > 1) {
		const size_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * item_size) <= offset)
			low = middle;
		else
			count = middle;
	}
	return low;
}

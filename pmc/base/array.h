#pragma once

#include <stddef.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
/* -1, 0 or 1, as qsort and tsearch want. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define CONTAINER_OF(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/*
 * Makes room for one more item in an array that only this function has allocated. Its capacity
 * is the next power of two, so none is stored. NULL means no memory, and `items` stays valid.
 */
void *array_grow(void *items, size_t count, size_t item_size);
/* Calls array_grow and stores the result in `items`. False means no memory. */
#define ARRAY_GROW(items, count)                                                                   \
	({                                                                                         \
		void *grown_ = array_grow(items, count, sizeof(__typeof__(*(items))));             \
		grown_ && ((items) = grown_);                                                      \
	})

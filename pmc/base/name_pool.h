#pragma once

#include <stdint.h>

/* A set of strings, so that equal ones are one pointer. All zeroes is an empty one. */
struct name_pool {
	void *tree;
	uint64_t bytes;
};

/* Returns the set's copy, or NULL without memory. */
const char *name_pool_add(struct name_pool *names, const char *name);
void name_pool_free(struct name_pool *names);

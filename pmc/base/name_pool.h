#pragma once

#include <stdint.h>

/* Interned strings: equal strings share one pointer. Zero-initialize it. */
struct name_pool {
	void *tree;
	uint64_t bytes;
};

/* Returns the set's copy, or NULL if memory runs out. */
const char *name_pool_add(struct name_pool *names, const char *name);
void name_pool_free(struct name_pool *names);

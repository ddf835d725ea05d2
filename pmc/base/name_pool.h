#pragma once

#include "pmc/base/pairmap.h"

/* Interned strings: equal strings share one pointer. Zero-initialize it. */
struct name_pool {
	struct pairmap copies; /* by hash, and the number of earlier names with that hash */
	uint64_t bytes;
};

/* Returns the set's copy, or NULL if memory runs out. */
const char *name_pool_add(struct name_pool *names, const char *name);
void name_pool_free(struct name_pool *names);

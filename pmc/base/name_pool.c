#include "pmc/base/name_pool.h"

#include <stdlib.h>
#include <string.h>

enum {
	OVERHEAD_BYTES = 80 /* a share of the table, and malloc's header */
};

/* A code address seeds the hash, because profiled programs choose the names. */
const char *name_pool_add(struct name_pool *names, const char *name)
{
	const uint64_t hash = hash_string((uintptr_t)name_pool_add, name);
	char **copy;

	names->copies.value_size = sizeof(*copy);
	for (uint64_t i = 0; (copy = pairmap_add(&names->copies, hash, i)) && *copy; i++)
		if (strcmp(*copy, name) == 0)
			return *copy;
	if (!copy || !(*copy = strdup(name)))
		return NULL;
	names->bytes += strlen(name) + OVERHEAD_BYTES;
	return *copy;
}

void name_pool_free(struct name_pool *names)
{
	char **copy;

	for (size_t i = 0; (copy = pairmap_next(&names->copies, &i));)
		free(*copy);
	pairmap_clear(&names->copies);
	names->bytes = 0;
}

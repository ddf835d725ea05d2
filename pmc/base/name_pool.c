#include "pmc/base/name_pool.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
	OVERHEAD_BYTES = 48 /* tsearch's node, and malloc's headers */
};

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *name_pool_add(struct name_pool *names, const char *name)
{
	char **found = tfind(name, &names->tree, compare);
	if (found)
		return *found;

	char *copy = strdup(name);
	if (copy && tsearch(copy, &names->tree, compare)) {
		names->bytes += strlen(copy) + OVERHEAD_BYTES;
		return copy;
	}
	free(copy);
	return NULL;
}

void name_pool_free(struct name_pool *names)
{
	tdestroy(names->tree, free);
	*names = (struct name_pool){ 0 };
}

#include "pmc/sample/names.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *names_add(struct names *names, const char *name)
{
	char **found = tfind(name, &names->tree, compare);
	if (found)
		return *found;

	char *copy = strdup(name);
	if (copy && tsearch(copy, &names->tree, compare))
		return copy;
	free(copy);
	return NULL;
}

void names_free(struct names *names)
{
	tdestroy(names->tree, free);
	names->tree = NULL;
}

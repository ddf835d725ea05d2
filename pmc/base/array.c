#include "pmc/base/array.h"

#include <stdlib.h>

void *array_grow(void *items, size_t count, size_t item_size)
{
	if ((count & (count - 1)) != 0)
		return items;
	return reallocarray(items, count ? count * 2 : 1, item_size);
}

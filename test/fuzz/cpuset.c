/* A CPU list that parses prints as one that means the same. */
#include "pmc/base/cpuset.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *list = strndup((const char *)data, size);
	struct cpuset set = { 0 };
	struct cpuset again = { 0 };
	struct text printed = { 0 };
	struct error err;

	if (list && cpuset_parse(&set, list, &err) == 0 && cpuset_count(&set) > 0) {
		cpuset_print(&set, &printed);
		if (cpuset_parse(&again, printed.data, &err) != 0 ||
		    memcmp(&set, &again, sizeof(set)) != 0)
			abort();
	}
	text_free(&printed);
	free(list);
	return 0;
}

#include "pmc/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

const char *number_scan(const char *string, int base, uint64_t *number)
{
	char *end;

	if (!isxdigit((unsigned char)*string))
		return NULL;
	errno = 0;
	*number = strtoull(string, &end, base);
	return errno || end == string ? NULL : end;
}

bool number_parse(const char *string, int base, uint64_t *number)
{
	const char *end = number_scan(string, base, number);

	return end && !*end;
}

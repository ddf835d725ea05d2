#include "pmc/base/number.h"

#include "pmc/base/text.h"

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

const char *number_scan_after(const char *text, const char *prefix, uint64_t *number)
{
	const char *digits = skip_prefix(text, prefix);

	return digits ? number_scan(digits, 10, number) : NULL;
}

bool number_parse(const char *string, int base, uint64_t *number)
{
	const char *end = number_scan(string, base, number);

	return end && !*end;
}

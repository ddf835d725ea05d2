#pragma once

/* Numbers with units, as commands take and print them. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

struct amount_unit {
	const char *suffix;
	uint64_t factor;
};

/* Each list ends with a NULL suffix, and has those for printing first, from the largest. */
extern const struct amount_unit time_units[], long_time_units[], size_units[], rate_units[];

/* Takes "100ms", "1.5 s" or "16MiB". One too large for 64 bits comes out as UINT64_MAX. */
bool amount_parse(const char *string, const struct amount_unit *units, uint64_t *amount);
void amount_print(struct text *out, const struct amount_unit *units, uint64_t amount);

/* These print no exponent and no trailing zeroes. */
void decimal_print(struct text *out, double number, int decimals);
/* With at least six decimals and six significant digits. The number must be finite. */
void real_print(struct text *out, double number);

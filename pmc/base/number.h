#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Parses an unsigned integer that fills `string`; base 0 means C's spellings. No sign or blank. */
bool number_parse(const char *string, int base, uint64_t *number);
/* The same for one that starts `string`. Returns what follows it, or NULL. */
const char *number_scan(const char *string, int base, uint64_t *number);
/* Parses the decimal number after a prefix, as in "temp2_input". Returns the rest, or NULL. */
const char *number_scan_after(const char *text, const char *prefix, uint64_t *number);

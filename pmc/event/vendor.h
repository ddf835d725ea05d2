#pragma once

/* Where libpfm4 and the vendors' own lists, which perf follows, part ways. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes libpfm4's name for an event that the vendor calls something else. */
bool vendor_translate(const char *name, char *translated, size_t size);

/* The vendor's code for an event that libpfm4 4.13 lacks, or encodes as another. */
struct correction {
	const char *models; /* libpfm4's names for them, each between blanks */
	const char *name;
	uint64_t config, config1;
};

/* If there is one, the name's modifiers start at the length of the correction's. */
const struct correction *vendor_correction(const char *model, const char *name);

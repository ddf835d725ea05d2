#pragma once

/* Differences between libpfm4 and the vendors' event lists, which perf follows. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes libpfm4's name for an event that the vendor calls something else. */
bool vendor_translate(const char *name, char *translated, size_t size);

struct vendor_code {
	uint64_t config, config1;
};

/*
 * Finds the vendor's code for an event that libpfm4 lacks on this model, or encodes as another.
 * Returns the modifiers that follow the event in the name, or NULL if there is no such code.
 */
const char *vendor_code(const char *model, const char *name, struct vendor_code *code);

#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Writes libpfm4's name for an event that the vendor, and so perf, calls something else. */
bool vendor_translate(const char *name, char *translated, size_t size);

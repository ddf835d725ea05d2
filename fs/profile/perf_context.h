#pragma once

#include "fs/profile/samples.h"

/*
 * Adds the records that perf needs besides samples: names, mappings and losses. They tell only
 * of what was sampled, although the history knows of more.
 */
int perf_context_write(struct samples *samples, struct text *out, uint64_t max_bytes,
		       struct error *err);
/* Adds a string, and NULs to the next multiple of 8 bytes. */
void perf_add_string(struct text *out, const char *string);
size_t perf_string_size(const char *string);

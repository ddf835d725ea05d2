#pragma once

/* What the files of samples have in common. */

#include "fs/tree/file.h"
#include "pmc/base/quota.h"
#include "pmc/symbol/symbols.h"

/* Goes through a bank's samples for one caller. It must not move once it is set up. */
struct samples {
	struct recording recording;
	struct sample_reader reader;
	struct symbols symbols;
};

void samples_init(struct samples *samples, const struct view *view, struct name_pool *names);
/* Takes a new recording, and goes on from where the reader is. */
int samples_load(struct samples *samples, const struct view *view, struct error *err);
void samples_free(struct samples *samples);

uint64_t samples_version(const struct view *view);
/* Whether the bank has neither stored nor lost a sample. */
bool samples_are_empty(const struct view *view);

/* For an image, as it grows. */
static inline int check_bytes(uint64_t bytes, uint64_t max_bytes, struct error *err)
{
	return bytes > max_bytes ? quota_refuse(RESOURCE_SNAPSHOT_BYTES, err) : 0;
}

extern const struct file_type trace_file, profile_file, flame_file, perf_data_file;

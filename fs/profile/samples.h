#pragma once

/* Shared by the files that are made from samples: reading a bank's samples for one caller. */

#include "fs/tree/file.h"
#include "pmc/base/quota.h"
#include "pmc/symbol/symbols.h"

/* Must not be moved or copied after samples_init. */
struct samples {
	struct recording recording;
	struct sample_reader reader;
	struct symbols symbols;
};

void samples_init(struct samples *samples, const struct view *view, struct name_pool *names);
/* Takes a new snapshot of the recorder. */
int samples_snapshot(struct samples *samples, const struct view *view, struct error *err);
/* The same, and has the reader and the symbols go on in it. */
int samples_load(struct samples *samples, const struct view *view, struct error *err);
void samples_free(struct samples *samples);

uint64_t samples_version(const struct view *view);
/* Whether more can arrive. */
bool samples_are_live(const struct view *view);
/* Whether the bank has neither stored nor lost a sample. */
bool samples_are_empty(const struct view *view);

/* Fails with EDQUOT if a growing image has passed its limit. */
static inline int check_bytes(uint64_t bytes, uint64_t max_bytes, struct error *err)
{
	return bytes > max_bytes ? quota_refuse(RESOURCE_SNAPSHOT_BYTES, err) : 0;
}

extern const struct file_type trace_file, profile_file, hot_file, flame_file, diff_file, pprof_file,
	perf_data_file;

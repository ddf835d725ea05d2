#pragma once

/* Private to archive.c and archive_handover.c. */

#include "fs/profile/archive.h"
#include "fs/profile/samples.h"

struct archive {
	struct dir *dir;
	struct timer timer;
	atomic_bool is_on;
	atomic_uint_least64_t resets, removals;
	atomic_uint_least64_t crowded_out; /* periods that went early, since `history` changed */
	atomic_uint_least64_t expired[MAX_SLOTS]; /* samples in periods that have gone */

	pthread_mutex_t lock; /* for the rest, and for changing the dir's periods */
	struct history_options options;
	struct group_list groups;  /* the writer's, when it wrote */
	struct recorder *recorder; /* that wakes the timer */
	struct samples samples;
	struct name_pool names;
	struct dictionary *dictionary; /* for the next periods, or NULL */
	uint64_t serial;
	uint64_t bytes;			   /* of the closed periods */
	uint64_t reset_serials[MAX_SLOTS]; /* the last period from before each slot's reset */
	bool has_changed;		   /* since it was saved */

	bool is_open;
	struct calltree tree;
	struct tree_builder builder;
	time_t began;
	uint64_t start_ns, end_ns, wall_offset_ns; /* on clock_now_ns */
};

static inline uint64_t period_bytes(const struct period *period)
{
	return sizeof(*period) + period->tree->bytes;
}

/* Once it has been loaded. It runs nothing yet. */
void archive_resume(struct archive *archive);
/* These need the archive's lock. */
void archive_apply_resets(struct archive *archive);
void archive_save(struct archive *archive);
void archive_save_period(struct archive *archive, struct period *period);

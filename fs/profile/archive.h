#pragma once

/*
 * Under `history`, a bank's archive takes the samples from its recorder, folds them into the open
 * period, and closes that into history/ when its time is up.
 */

#include "fs/profile/packed_tree.h"
#include "fs/tree/periods.h"

/* References to periods, which can then be merged without a lock. */
struct selection {
	struct period **periods;
	size_t count;
	struct packed_tree *open; /* or NULL */
	uint64_t resets;	  /* each of which may have taken a slot out of the periods */
};

/* For struct archive_type. */
struct archive *archive_create(struct dir *dir, struct error *err);
void archive_sync(struct archive *archive);
void archive_destroy(struct archive *archive);
void archive_record(struct archive *archive);
void archive_adopt(struct dir *dir);

/* Whether the view's samples are those of an archive, rather than of the recorder. */
bool archive_serves(const struct view *view);
/* Fills a selection that is all zeroes with the view's period, or else all. Always free it. */
int archive_select(struct selection *selection, const struct view *view, struct error *err);
void selection_free(struct selection *selection);
/* Changes when the view's samples do, other than by new ones. */
uint64_t archive_version(const struct view *view);
/* Whether the view's periods have neither samples nor losses. */
bool archive_is_empty(const struct view *view);
/* How many of a slot's samples were in periods that have gone. */
uint64_t archive_expired_samples(struct dir *dir, unsigned slot);
/* Comments for `ctl`. */
void archive_print_warnings(struct text *out, struct dir *dir);

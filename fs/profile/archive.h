#pragma once

/*
 * Under `history`, a bank's archive takes the samples from its recorder, folds them into the open
 * period, and closes that into history/ when its time is up.
 */

#include "fs/profile/calltree.h"
#include "fs/tree/dir.h"

extern const struct archive_type archive_type;

/* Whether the view's samples are those of an archive, rather than of the recorder. */
bool archive_serves(const struct view *view);
/* Adds the view's period, or else all periods, to a tree that is empty. */
int archive_merge(struct tree_builder *builder, const struct view *view, struct error *err);
/* Changes when the view's samples do, other than by new ones. */
uint64_t archive_version(const struct view *view);
/* Whether the view's periods have neither samples nor losses. */
bool archive_is_empty(const struct view *view);
/* Comments for `ctl`. */
void archive_print_warnings(struct text *out, struct dir *dir);

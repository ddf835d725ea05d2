#pragma once

/* Names a bank's samples for one reader, and folds them into a call tree. */

#include "fs/profile/calltree.h"
#include "fs/tree/file.h"

/* Adds the samples to a tree that is empty. */
int fold_into(struct tree_builder *builder, const struct view *view, struct error *err);
/* Builds a whole tree, as calltree_begin says. Call calltree_free even on failure. */
int fold(struct calltree *tree, const struct view *view, unsigned options, uint64_t max_bytes,
	 struct error *err);
/* Like samples_version, and also changes with the tree's `doubts`. */
uint64_t fold_version(const struct view *view);

#pragma once

/*
 * The call tree of a file's view. Where the view has a render cache, the tree of a bank that is
 * sampling stays there, and the next render adds only the samples or periods that are new.
 */

#include "fs/profile/calltree.h"
#include "fs/profile/samples.h"

/* Adds the samples to a tree that is empty. */
int fold_into(struct tree_builder *builder, const struct view *view, struct error *err);
/* Builds a whole tree, as calltree_begin says. Call calltree_free even on failure. */
int fold(struct calltree *tree, const struct view *view, unsigned options, uint64_t max_bytes,
	 struct error *err);

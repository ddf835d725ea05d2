#pragma once

/* Keeps a tree within bounds while any number of periods are merged into it. */

#include "fs/profile/calltree.h"

/*
 * If the tree is large, replaces the middle of its rarest stacks with [pruned]. Each keeps the
 * callers that it shares with common stacks, and its innermost frame. `*pruned_bytes` starts at 0.
 */
int calltree_prune(struct tree_builder *builder, uint64_t *pruned_bytes, struct error *err);

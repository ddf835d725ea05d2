#pragma once

/* Names a bank's samples for one reader, and folds them into a call tree. */

#include "fs/profile/calltree.h"
#include "fs/profile/samples.h"

/* Adds samples to a tree one at a time. All zeroes has ended. */
struct folding {
	struct tree_builder *builder;
	struct samples *samples;
	struct tallies tallies;
	uint16_t slots[MAX_SLOTS]; /* the tree's index for each of the bank's */
	struct cached_frame *cache;
	struct pairmap places;
};

/* Adds the recording's slots and the bank's doubts. Always call folding_end. */
int folding_begin(struct folding *folding, struct tree_builder *builder, struct samples *samples,
		  struct bank *bank, struct error *err);
/* The entry is a sample, and the reader's latest. */
int folding_add(struct folding *folding, const struct reader_entry *entry, struct error *err);
void folding_end(struct folding *folding);

/* Like samples_version, and also changes with the tree's `doubts`. */
uint64_t fold_version(const struct view *view);

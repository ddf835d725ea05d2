#pragma once

/* A call tree in a compressed form, of which the only use is to be merged into another tree. */

#include "fs/profile/calltree.h"
#include "fs/profile/dictionary.h"
#include "pmc/base/caller.h"

/* The detail that is packed. Addresses would make almost every sample a stack of its own. */
enum {
	PACKED_OPTIONS = TREE_FILES | TREE_BUILD_IDS | TREE_PROCESSES | TREE_SLOTS
};

struct packed_tree {
	size_t bytes;
	struct dictionary *dictionary; /* a reference, or NULL */
	uid_t namer;		       /* who could see its names; 0 for root and the host owner */
	uint64_t start_ns, duration_ns;
	struct sample_totals totals; /* but for `samples` and `lost`, which are the slots' */
	unsigned doubts;
	bool periods_vary, has_waits;
	uint32_t slot_count;
	const uint8_t *deflated;
	size_t deflated_size, inflated_size;
	struct packed_slot {
		struct call_slot slot;
		const char *event;
		atomic_bool is_dropped; /* its slot was reset, so merging leaves it out */
	} slots[];
};

/* The tree has PACKED_OPTIONS. It may still be growing. */
struct packed_tree *tree_pack(struct calltree *tree, struct dictionary *dictionary, uid_t namer,
			      struct error *err);
/* Accepts NULL. */
void packed_free(struct packed_tree *packed);
/* Call this for every tree that is to be merged, and only then packed_merge. */
void packed_add_slots(struct tree_builder *builder, const struct packed_tree *packed);
/* A reader who may not have the namer's names gets those of the files instead. */
int packed_merge(struct tree_builder *builder, const struct packed_tree *packed,
		 const struct caller *reader, struct error *err);

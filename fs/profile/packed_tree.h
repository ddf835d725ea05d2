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
	uint8_t *deflated;  /* NULL if only the record has them, at its end */
	uint64_t record_id; /* of a RECORD_PERIOD that lasts as long as this, or 0 */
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

/*
 * This must end its record. For loading, `*latest` is a reference to a dictionary or NULL, and is
 * replaced if the tree has another. The result is false if the dictionary's record is missing.
 */
bool packed_transfer(struct state_io *io, struct packed_tree **packed, struct dictionary **latest);
/* A tree that has been saved in a live state is not held twice. No thread may be merging it. */
void packed_rely_on_record(struct packed_tree *packed);
/* Begins a tree with the contents of one that has just been loaded. */
void packed_adopt(const struct packed_tree *packed, struct tree_builder *builder,
		  struct calltree *tree, unsigned options);

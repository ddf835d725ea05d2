#pragma once

/* A copy of a bank's profile, for `diff.svg` to compare with. It never changes. */

#include "fs/profile/calltree.h"
#include "fs/tree/node.h"

struct baseline {
	atomic_uint references;
	uint64_t serial; /* also the id of its record */
	char address[MAX_NODE_PATH];
	bool is_of_period;
	struct caller taker; /* the tree has the names that this user could see */
	struct charge charge;
	struct calltree tree;
};

/* `address` is a bank's path from the root or "." for `here`, and may go on to a period. Hold no
 * lock. */
struct baseline *baseline_take(struct dir *here, const char *address, const struct caller *taker,
			       struct error *err);
/* Accepts NULL. */
void baseline_unref(struct baseline *baseline);

/* A reference to a bank's baseline, or NULL. */
struct baseline *baseline_of(struct dir *dir);
/* Takes a reference. NULL leaves the bank without one. */
void baseline_set(struct dir *dir, struct baseline *baseline);
/* If the daemon dies between that edit's commit and baseline_set, the next one makes the call. */
void baseline_expect(struct dir *dir, const struct baseline *baseline, uint64_t edit_ns);

/* For struct archive_type. */
void baseline_record(struct dir *dir);
void baseline_adopt(struct dir *dir);

#pragma once

/* A directory of the tree, with its bank if it has one. */

#include "fs/tree/file.h"
#include "pmc/bank/draft.h"
#include "pmc/base/quota.h"
#include "pmc/base/timer.h"

#include <limits.h>
#include <pthread.h>

#define BANKS_PATH "bank"

enum {
	MAX_DIR_NODES = 1024
};

enum dir_kind {
	DIR_ROOT,
	DIR_BANKS, /* bank/ */
	DIR_FIXED, /* coreNNNN, all or gpuNNNN */
	DIR_NAMED, /* made by mkdir */
	DIR_CLONE,
};

struct access {
	mode_t mode;
	uid_t uid;
	gid_t gid;
};

/* A chmod or chown of a transient node. */
struct node_access {
	unsigned index;
	struct access access;
};

struct dir {
	atomic_uint references;
	uint64_t id; /* never reused; the root's is 0 */
	enum dir_kind kind;
	char path[sizeof(BANKS_PATH "/") + MAX_BANK_NAME];
	struct bank *bank;
	uid_t creator_uid;
	gid_t creator_gid;
	time_t created;
	struct charge charge;
	atomic_bool gone;
	struct stage *stage; /* NULL in the real tree; see fs/tree/stage.h */
	/* What lines of the configuration have done here, and so what a reload may undo. */
	struct {
		atomic_bool is_made, is_edited;
		atomic_uchar nodes[MAX_DIR_NODES / CHAR_BIT]; /* a bit for a chmod or chown */
	} configured;
	struct timer follow_timer; /* one for each bank, so that a slow one delays no other */
	struct timer alarm_timer;
	atomic_uint alarm_waiters;
	struct archive *_Atomic archive; /* from the first `history` on */
	LIST_HEAD(, snapshot) snapshots; /* under the lock in fs/fuse/snapshot.c */

	pthread_mutex_t lock; /* for what follows; never held for long */
	LIST_HEAD(, stream) streams;
	void *held_locks; /* for tsearch, in fs/fuse/locks.c */
	LIST_HEAD(, file_lock) lock_waiters;
	struct baseline *baseline; /* see fs/profile/baseline.h */
	/* The records of that, and of the one that replaces it if that edit is committed; or 0. */
	uint64_t baseline_id, next_baseline_id, baseline_edit_ns;
	struct period **periods; /* see fs/tree/periods.h; oldest first */
	size_t period_count;
	/* A chmod or chown that belongs to this edit of the bank. See dir_expect_access. */
	struct {
		uint64_t edit_ns;
		struct node_access change;
	} pending;
	atomic_bool is_recorded;
	struct node_access *transient; /* see node.c; NULL until one of those is changed */
	struct access access[];	       /* by node index */
};

struct packed_tree;

/* What the tree asks of fs/profile/archive.h and baseline.h. */
struct archive_type {
	struct archive *(*create)(struct dir *dir, struct error *err);
	/* Call after each change of the bank or its target, and once it is gone. Hold no lock. */
	void (*sync)(struct archive *archive);
	void (*destroy)(struct archive *archive);
	void (*free_tree)(struct packed_tree *tree);
	void (*record)(struct archive *archive);
	void (*adopt)(struct dir *dir);
	void (*record_baseline)(struct dir *dir);
	void (*adopt_baseline)(struct dir *dir);
	void (*release_baseline)(struct baseline *baseline);
};

/* What the tree asks of the FUSE layer above it. */
struct tree_hooks {
	void (*wake_streams)(struct dir *dir);
	void (*expire_snapshots)(struct dir *dir);
	void (*forget_attributes)(uint64_t inode);
	int (*restart)(struct error *err); /* takes effect at the end of this thread's write */
};

extern struct tree_hooks tree_hooks;
extern const struct archive_type *archives; /* set by nodes_use */

/* Returns one reference to a directory with room for this many nodes, or NULL. */
struct dir *dir_allocate(unsigned node_count, struct error *err);
struct dir *dir_ref(struct dir *dir);
/* Accepts NULL. */
void dir_unref(struct dir *dir);

int dir_check_present(const struct dir *dir, struct error *err);
bool dir_is_in_banks(const struct dir *dir);
bool dir_is_parent(const struct dir *parent, const struct dir *child);
/* The last part of its path. */
const char *dir_name(const struct dir *dir);
/* Saves its periods and its baseline again. */
void dir_record_profiles(struct dir *dir);
/* As dir_edit below, for bank_toggle. */
bool dir_toggle(struct dir *dir, int slot, bool on, pid_t writer);
/* Calls bank_edit, then updates the bank's archive, streams and snapshots. */
int dir_edit(struct dir *dir, const struct caller *caller, draft_editor *edit, void *context,
	     struct error *err);

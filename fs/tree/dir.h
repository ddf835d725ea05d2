#pragma once

/* A home is a directory, with the bank in it if there is one. */

#include "fs/tree/file.h"
#include "pmc/bank/draft.h"
#include "pmc/base/quota.h"
#include "pmc/base/timer.h"

#include <pthread.h>

#define NURSERY "bank"

enum home_kind {
	HOME_ROOT,
	HOME_NURSERY, /* bank/ */
	HOME_FIXED,
	HOME_NAMED,
	HOME_CLONE,
};

struct access {
	mode_t mode;
	uid_t uid;
	gid_t gid;
};

struct home {
	atomic_uint references;
	uint64_t id; /* never reused; the root's is 0 */
	enum home_kind kind;
	char path[sizeof(NURSERY "/") + MAX_BANK_NAME];
	struct bank *bank;
	uid_t founder_uid;
	gid_t founder_gid;
	time_t founded;
	struct charge charge;
	atomic_bool gone;
	struct timer follow_timer; /* so that a slow bank holds up the news of no other */
	struct timer alarm_timer;
	atomic_uint alarm_waiters;
	LIST_HEAD(, snapshot) snapshots; /* under the lock in fs/fuse/snapshot.c */

	pthread_mutex_t lock; /* for what follows; never held for long */
	LIST_HEAD(, stream) streams;
	LIST_HEAD(, file_lock) file_locks;
	struct access access[]; /* by node index */
};

/* What the tree asks of the FUSE layer above it. */
struct tree_hooks {
	void (*wake_streams)(struct home *home);
	void (*expire_snapshots)(struct home *home);
	void (*forget_attributes)(uint64_t inode);
};

extern struct tree_hooks tree_hooks;

/* One reference to a home with room for this many nodes, or NULL. */
struct home *home_allocate(unsigned node_count, struct error *err);
struct home *home_ref(struct home *home);
/* Accepts NULL. */
void home_unref(struct home *home);

int home_check_present(const struct home *home, struct error *err);
bool home_is_in_nursery(const struct home *home);
bool home_is_parent(const struct home *parent, const struct home *child);
/* The last part of its path. */
const char *home_name(const struct home *home);
/* bank_edit, and then tells whoever waits on the bank. */
int home_edit(struct home *home, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err);

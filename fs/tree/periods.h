#pragma once

/* The entries of a bank's history/. fs/profile/archive.c fills the list, and node.c shows it. */

#include "fs/tree/dir.h"

enum {
	PERIOD_FILES = 7,
	PERIOD_IDS = 1 << 24, /* as many as fit in inode numbers; then they start again */
	MAX_PERIODS = 100000,
	PERIOD_NAME_SIZE = sizeof("20261229T031500Z"),
};

struct period {
	atomic_uint references;
	uint64_t serial; /* rises by one in each bank, from 1 */
	time_t began;	 /* its name, which also rises */
	struct charge charge;
	struct packed_tree *tree;
	/* A chmod or chown of its directory and of each file. Under the dir's lock. */
	struct node_access access[1 + PERIOD_FILES];
};

/* Accepts NULL. */
void period_unref(struct period *period);
/* Never 0, which stands for no period. */
unsigned period_id(const struct period *period);
void period_name(const struct period *period, char name[PERIOD_NAME_SIZE]);

/* These need the dir's lock, and return no reference. NULL if there is none. */
struct period *period_with_id(const struct dir *dir, unsigned id);
struct period *period_with_name(const struct dir *dir, const char *name);

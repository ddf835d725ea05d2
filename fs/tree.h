#pragma once

/* Which homes exist. Every home that a function returns comes with a reference. */

#include "fs/node.h"

enum {
	MAX_BANKS = 10000
};

/* Makes the root, bank/ and the fixed banks. */
int tree_create(struct error *err);
void tree_destroy(void);

struct home *home_ref(struct home *home);
/* Accepts NULL. */
void home_unref(struct home *home);

/* The root's path is "". Both return NULL for none. */
struct home *tree_find(const char *path);
struct home *tree_find_id(uint64_t id);
/* The oldest home that is newer than `home`, whose reference it drops. NULL starts at the root. */
struct home *tree_next(struct home *home);
bool home_is_parent(const struct home *parent, const struct home *child);
/* The last part of its path. */
const char *home_name(const struct home *home);

/* A bank for bank/ that nobody can see yet. A NULL name makes a clone. */
struct home *home_found(const char *name, const struct caller *founder, struct error *err);
int tree_add(struct home *home, struct error *err);
/* Closes the bank's counters and ends its readers. Returns false if it had gone already. */
bool tree_remove(struct home *home);

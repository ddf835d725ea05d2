#pragma once

/* The set of directories. Each one that a function returns comes with a reference. */

#include "fs/tree/node.h"

enum {
	MAX_BANKS = 10000
};

/* The root's path is "". Both return NULL for none. */
struct dir *tree_find(const char *path);
struct dir *tree_find_id(uint64_t id);
/* The next directory by id after `dir`, whose reference it drops. NULL starts at the root. */
struct dir *tree_next(struct dir *dir);

/* Calls `visit` for each bank in the tree's order, holding no lock, until one call fails. */
typedef int bank_visitor(struct bank *bank, void *context, struct error *err);
int tree_each_bank(bank_visitor *visit, void *context, struct error *err);

int tree_add(struct dir *dir, struct error *err);
/* Adds a directory that is adopted, in the order of their ids. */
int tree_insert(struct dir *dir, struct error *err);
/* Saves a directory of the tree and its bank, now and at each change. */
void tree_record(struct dir *dir);
uint64_t tree_next_clone(void);
/* The last id and clone's number, neither of which is used twice. */
void tree_save_numbers(void);
void tree_adopt_numbers(void);
/* Removes a directory from the tree. If it was still there, returns true: call tree_retire next. */
bool tree_unlink(struct dir *dir);
/* Ends the bank's readers and closes its counters, which can be slow. */
void tree_retire(struct dir *dir);
/* tree_unlink and tree_retire. Returns false if the directory had gone already. */
bool tree_remove(struct dir *dir);

/* How many banks have been retired so far. */
uint64_t tree_retired(void);
/* Waits for the banks that are being retired. Returns whether the total has grown from `before`. */
bool tree_await_retired(uint64_t before);
/* Removes every directory. */
void tree_clear(void);

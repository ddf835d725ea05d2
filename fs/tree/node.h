#pragma once

/* A node is a directory, or a file in one. */

#include "fs/tree/dir.h"

struct node {
	struct dir *dir;
	unsigned index; /* 0 is the directory itself */
};

enum {
	NODE_INDEX_BITS = 10,
	MAX_FILE_NAME = 32,
	MAX_NODE_PATH = sizeof(BANKS_PATH "//") + MAX_BANK_NAME + MAX_FILE_NAME,
};

/* Call before any directory exists. */
void nodes_use(const struct file_index *index);

unsigned node_count(enum dir_kind kind);
/* NULL for the directory. */
const struct file_type *node_type(struct node node);
/* The formats of a table are consecutive nodes, and share the first one's owner and mode. */
enum table_format node_format(struct node node);
bool node_is_present(struct node node);
/* Calls thread_expect_delay, unless the node is a bank's file that is `quick`. */
void node_expect_delay(struct node node);
/* Whether the node is ctrNN or ctrNNctl, and if so sets `slot`. */
bool node_slot(struct node node, unsigned *slot);
struct node node_of_slot(struct dir *dir, unsigned slot);
void node_name(struct node node, char name[MAX_FILE_NAME]);
/* The path from the root, which itself is ".". */
void node_path(struct node node, char path[MAX_NODE_PATH]);
/* The index of a file, or 0. */
unsigned node_find(struct dir *dir, const char *name);
uint64_t node_inode(struct node node);

struct access node_access(struct node node);
/* The mode and owner before any chmod or chown. */
struct access node_default_access(struct node node);
/* -1 leaves a field as it is. */
void node_change_access(struct node node, struct access change);
/* `wanted` is R_OK, W_OK or X_OK. This is for callers whom the kernel has not already checked. */
bool node_allows(struct node node, const struct caller *caller, unsigned wanted);

#define NO_ACCESS_CHANGE ((struct access){ (mode_t)-1, (uid_t)-1, (gid_t)-1 })

#pragma once

/* A node is a directory, a file in one, a bank's metric/ or history/, or anything below those. */

#include "fs/tree/dir.h"

struct node {
	struct dir *dir;
	unsigned index; /* 0 is the directory itself */
};

enum {
	MAX_FILE_NAME = MAX_METRIC_NAME + 1,
	MAX_NODE_PATH = sizeof(BANKS_PATH "//" METRICS_NAME "/") + MAX_BANK_NAME + MAX_FILE_NAME,
};

/* Call before any directory exists. */
void nodes_use(const struct file_index *index);

/* The nodes that such a directory always has. Their indices come first. */
unsigned node_count(enum dir_kind kind);
/* Whether it comes and goes: a metric, a slot that metrics have added, or part of a period. */
bool node_is_transient(struct node node);
/* NULL for a directory. */
const struct file_type *node_type(struct node node);
/* The formats of a table are consecutive nodes, and share the first one's owner and mode. */
enum table_format node_format(struct node node);
/* Calls thread_expect_delay, unless the node is a bank's file that is `quick`. */
void node_expect_delay(struct node node);
/* Whether the node is ctrNN or ctrNNctl, and if so sets `slot`. */
bool node_slot(struct node node, unsigned *slot);
struct node node_of_slot(struct dir *dir, unsigned slot);
/* The id of the metric, if the node is a file in metric/. */
unsigned node_metric(struct node node);
bool node_is_metric_dir(struct node node);
/* The id of the period, if the node is a directory in history/ or a file there; otherwise 0. */
unsigned node_period(struct node node);
/* Whether it is history/, or below it. */
bool node_is_history(struct node node);
/* The path from the root, which itself is ".". */
void node_path(struct node node, char path[MAX_NODE_PATH]);
/* The index of a node in that directory, or 0. A metric takes the bank's lock. */
unsigned node_find(struct node directory, const char *name);
/* Visits the nodes in a directory; in history/, under its lock. The tree has its other children. */
typedef void node_visitor(struct node node, const char *name, void *context);
void node_each_child(struct node directory, node_visitor *visit, void *context);
uint64_t node_inode(struct node node);
/* Returns the id of the node's directory, and sets its index. */
uint64_t node_split_inode(uint64_t inode, unsigned *index);

struct access node_access(struct node node);
/* The mode and owner before any chmod or chown. */
struct access node_default_access(struct node node);
/* -1 leaves a field as it is. It can fail only for a transient node. */
int node_change_access(struct node node, struct access change, struct error *err);
/* Whether the configuration has set its mode or owner. */
bool node_is_configured(struct node node);
void node_set_configured(struct node node, bool is_configured);
/* `wanted` is R_OK, W_OK or X_OK. This is for callers whom the kernel has not already checked. */
bool node_allows(struct node node, const struct caller *caller, unsigned wanted);

/* A directory's record, in two parts. They need its lock. */
void dir_transfer_identity(struct state_io *io, struct dir *dir);
void dir_transfer_nodes(struct state_io *io, struct dir *dir);
/* Call after changing `configured`. */
void dir_save(struct dir *dir);
/*
 * Makes a change of mode or owner one step with an edit, whose draft has this `began_ns`: if the
 * daemon dies, the next one makes the change if the edit was applied. 0 withdraws it.
 */
void dir_expect_access(struct node node, uint64_t edit_ns, struct access change);

#define NO_ACCESS_CHANGE ((struct access){ (mode_t)-1, (uid_t)-1, (gid_t)-1 })

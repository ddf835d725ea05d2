#pragma once

/* What the records of inodes, open files and locks have in common. */

#include "fs/tree/node.h"
#include "pmc/base/state.h"

/* For node ids and file handles. No daemon of this mount has used it before. Its top bit is 0. */
uint64_t record_new_id(void);
/* Loading takes a reference to the directory. If that has gone, it returns false. */
bool record_transfer_node(struct state_io *io, struct node *node);
/* Ends the loading of a record whose object has gone. records_drop_skipped drops it later. */
void record_skip(struct state_io *io, enum record_kind kind);
void records_drop_skipped(void);

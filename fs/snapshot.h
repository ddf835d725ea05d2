#pragma once

/*
 * A file that can be mapped is read through the page cache, which belongs to an inode. So each
 * version of its image, for each user, is a snapshot with an inode of its own.
 */

#include "fs/node.h"

#include <fuse_lowlevel.h>

/* Counts as one look-up. It gives the file's own inode, of size 0, if there is nothing to show. */
fuse_ino_t snapshot_look_up(struct node node, const struct caller *caller);

/* These take any inode. */
void snapshot_forget(fuse_ino_t inode, uint64_t lookups);
fuse_ino_t snapshot_file_inode(fuse_ino_t inode);
uint64_t snapshot_size(fuse_ino_t inode);

/* ESTALE has the kernel look the name up again. */
struct snapshot *snapshot_open(fuse_ino_t inode, struct node node, const struct view *view,
			       struct error *err);
void snapshot_read(const struct snapshot *snapshot, fuse_req_t request, uint64_t offset,
		   size_t size);
void snapshot_close(struct snapshot *snapshot);

/* The bank has changed or gone, so images that nobody has open are freed. */
void snapshots_expire(const struct home *home);
void snapshots_free(void);

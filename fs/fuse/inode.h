#pragma once

/*
 * The kernel's inodes, and the attributes that it is told.
 *
 * The kernel keeps one i_size, page cache and i_rwsem for all who have an inode open. So a file
 * that can be written, or is an image, gives each open file an inode of its own, and they all show
 * the same st_ino. A lookup returns the last one again while that is not open, because a new node
 * id unhashes the dentry, and mount(2) cannot bind an unhashed dentry. Other files have one inode.
 * So do those with `is_short`, since a lookup at each open would double the cost of reading a
 * count.
 */

#include "fs/fuse/snapshot.h"

#include <fuse_lowlevel.h>

/* The size of an `is_short` file, as in sysfs, and of an image that has not been rendered. */
enum {
	NOMINAL_SIZE = 4096
};

/* Directories and `is_short` files have no struct inode, and their node id is node_inode(). */
struct inode;

/* Sets the session that notifications go to. NULL frees the inodes that were not forgotten. */
void inodes_use(struct fuse_session *session);
/* The node_inode() behind any node id. */
uint64_t inode_node(fuse_ino_t id);
/* Has the kernel ask again for the attributes of each inode of a node. */
void inodes_forget_attributes(uint64_t node);

/* Answers FUSE_LOOKUP or FUSE_MKDIR, unless it fails. */
int inode_reply_entry(fuse_req_t request, struct node node, struct error *err);
void inode_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups);
void inode_reply_getattr(fuse_req_t request, fuse_ino_t id, struct node node, struct caller caller);
void inode_reply_setattr(fuse_req_t request, fuse_ino_t id, struct node node);

/*
 * Counts an open file until inode_close, and sets `*inode` if there is one. Call it before
 * thread_expect_delay. Returns false if the opener should look the path up again (ESTALE).
 */
bool inode_open(fuse_ino_t id, pid_t thread, struct inode **inode);
/* Whether default_permissions may have judged an open by an old mode. These three accept NULL. */
bool inode_mode_may_be_stale(const struct inode *inode);
void inode_close(struct inode *inode);
/* Raises i_size, so that splice and sendfile do not take a live file for an empty one. */
int inode_extend(struct inode *inode, struct error *err);
/*
 * Gives the inode the size and page cache of `*snapshot`. If it has another already, as it can
 * through a bind mount or /proc/PID/fd, that one replaces `*snapshot`.
 */
int inode_set_image(struct inode *inode, struct snapshot **snapshot, struct error *err);

/* Its node id, or 0 for NULL. */
uint64_t inode_id(const struct inode *inode);
/* Saves every inode, and in a final state its snapshot. */
void inodes_record(void);
void inodes_adopt(void);
/* inode_open for an adopted file. Sets a reference to its snapshot, if that was handed over. */
struct inode *inode_adopt_open(fuse_ino_t id, struct snapshot **snapshot);
/* After a crash, which may have come between a chmod and its notification. */
void inodes_forget_all_attributes(void);

#pragma once

/*
 * The kernel keeps a size, a page cache and a lock for each inode, and shares them among all who
 * have it open. A file here differs from one reader to the next, and one writer may be slow. So
 * each lookup of a file gets a private inode, which in effect belongs to one open file. They all
 * show the same st_ino. Directories and the files of slots have one shared inode each, because a
 * lookup at each open would double the cost of reading a count.
 */

#include "fs/fuse/snapshot.h"

#include <fuse_lowlevel.h>

/* What a file on a shared inode gives as its size, as in sysfs. Its text is always shorter. */
enum {
	NOMINAL_SIZE = 4096
};

struct inode;

bool inode_is_shared(struct node node);
/* Fills in the answer to a lookup, which inode_forget undoes. */
int inode_look_up(struct node node, struct fuse_entry_param *entry, struct error *err);
void inode_forget(fuse_ino_t number);
/* The node_inode behind any inode number. */
uint64_t inode_node(fuse_ino_t number);

/* Answer FUSE_GETATTR and FUSE_SETATTR. */
void inode_reply_getattr(fuse_req_t request, fuse_ino_t number, struct node node);
void inode_reply_setattr(fuse_req_t request, fuse_ino_t number, struct node node);

/* Keeps a private inode after the kernel has forgotten it. NULL stands for a shared one. */
struct inode *inode_ref(fuse_ino_t number);
void inode_unref(struct inode *inode);

/*
 * Has the inode's page cache and size be those of `*snapshot`, until inode_close_image. If it is
 * open already, as it can be through a bind mount or /proc/PID/fd, that snapshot replaces yours.
 */
int inode_open_image(struct inode *inode, struct snapshot **snapshot, struct error *err);
void inode_close_image(struct inode *inode);

/* For the end, when the kernel forgets everything without a word. */
void inodes_free(void);

#pragma once

/* flock(2). The kernel would keep these locks by inode, and most inodes here are private. */

#include "fs/fuse/handle.h"

void flock_request(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info,
		   int operation);
/* Drops the lock that an open file holds or waits for. */
void flock_release(struct handle *handle);

#pragma once

/*
 * flock(2) and fcntl(2) locks. The kernel would keep them by inode, and one file here can have
 * many. An fcntl lock covers the whole file, whatever range it names.
 */

#include "fs/fuse/handle.h"

void locks_flock(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, int operation);
void locks_setlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		 struct flock *range, int may_wait);
void locks_getlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		 struct flock *range);
/* At close(2): drops the fcntl lock that `owner` holds on the file. */
void locks_flush(struct handle *handle, uint64_t owner);
/* At the last close: drops every lock that was taken through this open file. */
void locks_release(struct handle *handle);

/* For the locks of one open file: saves those that are held; parks those that are awaited. */
void locks_record(const struct handle *handle);
void locks_park(const struct handle *handle);
/* Call after handles_adopt. */
void locks_adopt(void);

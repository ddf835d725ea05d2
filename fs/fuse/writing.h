#pragma once

/* FUSE's writes, as lines with the rights that go with them. */

#include "fs/fuse/handle.h"

void writing_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size,
		   off_t offset, struct fuse_file_info *info);
void writing_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info);
/* Applies an unfinished line. The handle is locked, or unused. */
int writing_finish(struct handle *handle, struct error *err);

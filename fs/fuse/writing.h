#pragma once

/* FUSE_WRITE and FUSE_FLUSH: splits writes into lines, and decides whose rights each line has. */

#include "fs/fuse/handle.h"

void writing_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size,
		   off_t offset, struct fuse_file_info *info);
void writing_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info);
/* Applies an unfinished line. The handle is locked, or unused. */
int writing_finish(struct handle *handle, struct error *err);

#pragma once

/* FUSE_READ, FUSE_READDIR and FUSE_POLL. */

#include <fuse_lowlevel.h>

/* Takes the kernel's minor version from FUSE_INIT. */
void reading_set_protocol(unsigned minor);
void reading_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		  struct fuse_file_info *info);
void reading_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		     struct fuse_file_info *info);
void reading_poll(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		  struct fuse_pollhandle *waiter);

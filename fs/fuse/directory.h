#pragma once

/* FUSE requests about names and attributes. */

#include <fuse_lowlevel.h>

void directory_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void directory_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info);
void directory_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *attributes, int chosen,
		       struct fuse_file_info *info);
void directory_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode);
void directory_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name);
void directory_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		     dev_t device);
void directory_unlink(fuse_req_t request, fuse_ino_t parent, const char *name);

#pragma once

#include "pmc/base/error.h"

#include <sys/types.h>

struct fuse_session;

/* Mounts on a directory, first detaching any dead mount there, and makes `*path` absolute. */
int mountpoint_mount(struct fuse_session *session, char **path, dev_t *device, struct error *err);
/* A lazy unmount, through fusermount3 if need be. */
int mountpoint_detach(char *path, struct error *err);

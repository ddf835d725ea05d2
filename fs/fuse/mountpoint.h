#pragma once

#include "pmc/base/error.h"

#include <fuse_lowlevel.h>

/* Mounts on a directory, first detaching any dead mount there, and makes `*path` absolute. */
int mountpoint_mount(struct fuse_session *session, char **path, struct error *err);

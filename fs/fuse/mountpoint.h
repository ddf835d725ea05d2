#pragma once

#include "pmc/base/error.h"

#include <fuse_lowlevel.h>

/* Mounts over nothing or over a dead mount, and makes `*path` absolute. */
int mountpoint_mount(struct fuse_session *session, char **path, struct error *err);

#pragma once

/* The connection to the kernel. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

extern const struct tree_hooks session_hooks;

/* Mounts on settings.mountpoint. */
int session_open(struct fuse_args *args, struct error *err);
/* Serves until the tree is unmounted or a signal ends it. */
int session_serve(struct error *err);
void session_close(void);

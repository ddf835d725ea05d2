#pragma once

/* The connection to the kernel. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

extern const struct tree_hooks session_hooks;

/* Mounts on settings.mountpoint. */
int session_open(const struct fuse_args *args, struct error *err);
/* Saves the mount and its open files. A final state also takes the requests that are blocked. */
void session_record(void);
/* These change nothing in the kernel or the state. The tree is adopted between them. */
void session_adopt_mount(void);
void session_adopt_files(void);
/*
 * Follows adoption, or a final state that nobody adopted, once all is saved again. Serves the
 * blocked requests again, or after a crash fails every request that the dead daemon had read.
 */
int session_resume(bool has_crashed, struct error *err);
void session_close(void);

#pragma once

/* The connection to the kernel. */

#include "fs/node.h"

#include <fuse_lowlevel.h>

/* Mounts on settings.mountpoint. */
int session_open(struct fuse_args *args, struct error *err);
/* Serves until the tree is unmounted or a signal ends it. */
int session_serve(struct error *err);
void session_close(void);

/* Drop what the kernel has cached. Without a session they do nothing. */
void session_forget_attributes(struct node node);
void session_forget_bank(const struct home *home);

struct caller request_caller(fuse_req_t request);
/* Sets `node`, with a reference to its home, or answers the request with ENODEV. */
bool request_node(fuse_req_t request, fuse_ino_t inode, struct node *node);

#pragma once

/* What every FUSE handler needs: the caller, the node, and replies without data. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

struct caller request_caller(fuse_req_t request);
/* Sets `node`, with a reference to its directory. If that has gone, replies and returns false. */
bool request_node(fuse_req_t request, fuse_ino_t id, struct node *node);

/* Replaces an errno that the kernel would reject or act on; see refusal_errno. */
void reply_error(fuse_req_t request, int code);
/* The same, with a line in `errors`. `action` is "open", "mkdir NAME" or the like. */
void reply_refusal(fuse_req_t request, struct node node, const char *action,
		   const struct error *err);
/* ESTALE, which makes the kernel look the path up again and repeat the system call. */
void reply_retry(fuse_req_t request);
void reply_done(fuse_req_t request);

#ifndef REQUEST_IMPLEMENTATION
#pragma GCC poison fuse_reply_err
#endif

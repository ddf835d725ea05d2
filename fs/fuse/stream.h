#pragma once

/* An open file whose reads block until there is data, without holding a thread. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

struct stream *stream_open(struct node node, const struct view *view, struct error *err);
/* Replies now, or when there is data. */
void stream_read(struct stream *stream, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking);
/* Whether a read would return at once. Takes over `waiter`, which may be NULL. */
bool stream_poll(struct stream *stream, struct fuse_pollhandle *waiter);
void stream_close(struct stream *stream);

/* Pulls again for a bank's blocked readers, after it has changed or gone. */
void streams_wake(struct dir *dir);

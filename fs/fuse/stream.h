#pragma once

/* An open file whose reads wait for more, without holding a thread. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

struct stream *stream_open(struct node node, const struct view *view, struct error *err);
/* Answers the request, now or later. */
void stream_read(struct stream *stream, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking);
/* Whether a read would return at once. Takes over `waiter`, which may be NULL. */
bool stream_poll(struct stream *stream, struct fuse_pollhandle *waiter);
void stream_close(struct stream *stream);

/* The bank has changed or gone, so its streams may have news. */
void streams_wake(struct dir *dir);

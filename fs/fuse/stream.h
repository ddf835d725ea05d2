#pragma once

/* An open file whose reads block until there is data, without holding a thread. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

struct stream *stream_open(uint64_t id, struct node node, const struct view *view,
			   struct error *err);
/* Replies now, or when there is data. */
void stream_read(struct stream *stream, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking);
/* Whether a read would return at once. `waiter` is the kernel's handle to wake, or 0. */
bool stream_poll(struct stream *stream, uint64_t waiter);
void stream_close(struct stream *stream);

void stream_record(struct stream *stream);
struct stream *stream_adopt(uint64_t id, struct node node, const struct view *view);
/* Gives a blocked read to device_park. */
void stream_park(struct stream *stream);
/* Has a poll that waits ask again, since no timer has been handed over for it. */
void stream_resume(struct stream *stream);

/* Pulls again for a bank's blocked readers, after it has changed or gone. */
void streams_wake(struct dir *dir);

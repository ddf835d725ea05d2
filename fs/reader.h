#pragma once

/* A reader is an open stream. Its reads wait without holding a thread. */

#include "fs/node.h"

#include <fuse_lowlevel.h>

struct reader *reader_open(struct node node, const struct view *view, struct error *err);
/* Answers the request, now or later. */
void reader_read(struct reader *reader, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking);
/* Whether a read would return at once. Takes over `waiter`, which may be NULL. */
bool reader_poll(struct reader *reader, struct fuse_pollhandle *waiter);
void reader_close(struct reader *reader);

/* The bank has changed or gone, so its streams may have news. */
void readers_wake(struct home *home);

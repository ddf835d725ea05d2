#pragma once

/* Answers that more than one kind of request gives. */

#include <fuse_lowlevel.h>

void reply_error(fuse_req_t request, int code);
/* ESTALE, which makes the kernel look the path up again and repeat the system call. */
void reply_retry(fuse_req_t request);
/* For requests whose answer has no data. */
void reply_done(fuse_req_t request);

#ifndef REPLY_IMPLEMENTATION
#pragma GCC poison fuse_reply_err
#endif

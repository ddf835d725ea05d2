#pragma once

/* /dev/fuse: reading requests, and what a new daemon must know of those that the last one read. */

#include "pmc/base/state.h"

#include <fuse_lowlevel.h>
#include <linux/fuse.h>

enum {
	MAX_WRITE = 1 << 20,
	MAX_BUFFERS = 1024,
};

/* The start of a request as the kernel sent it, which is the whole of any that is handed over. */
struct raw_request {
	struct fuse_in_header header;
	union {
		struct fuse_poll_in poll;
		struct fuse_release_in release;
		unsigned char bytes[88];
	};
};

/* Answers the FUSE_INIT of a session that has just been mounted. */
int device_start(struct fuse_session *mounted, struct error *err);
/* Saves the connection, or loads it into a session that has not been mounted. */
void device_transfer(struct state_io *io, struct fuse_session *own);
/* Under -o keep, a descriptor of the connection from which nobody reads; otherwise -1. */
int device_keeper(void);
/* Whether the kernel has neither unmounted nor aborted the connection. */
bool device_is_connected(void);
/* Closes what the session does not. */
void device_finish(void);

/* Waits for a request, and first makes its buffer. Returns an errno, ENODEV after an unmount. */
int device_receive(struct fuse_buf *request);
/* Call on the thread that received. */
void device_free_buffer(struct fuse_buf *request);
/* Calls the request's handler, for which it is device_request. */
void device_dispatch(const struct fuse_buf *request);
const struct raw_request *device_request(void);

/* Frees a request without a reply, and keeps its copy for device_replay, here or in a successor. */
void device_park(fuse_req_t request, const struct raw_request *copy);
void device_replay(void);

/* These answer a request, and wake a poll, that an earlier daemon read. */
void device_reply_write(uint64_t unique, uint32_t size);
void device_notify_poll(uint64_t kernel_handle);

/* For adoption after a crash: whether the dead daemon left this request without a reply. */
bool device_is_unanswered(uint64_t unique);
/* The same: whether it died just as it read the FUSE_RELEASE of this file handle. */
bool device_was_releasing(uint64_t handle);
/*
 * Has the session read from a new clone. Returns the dead daemon's, whose last close fails the
 * calls that it left with ECONNABORTED, or -1.
 */
int device_replace_clone(struct error *err);

#pragma once

/*
 * A request that may take long. Once the daemon has read a request, its caller cannot die, stop or
 * freeze until the reply. So after FUSE_INTERRUPT a timer replies EINTR if the caller must return,
 * and the handler later finds the request gone.
 */

#include "pmc/base/timer.h"

#include <fuse_lowlevel.h>
#include <stdatomic.h>

enum pending_kind {
	PENDING_CHANGE,	 /* may still take effect, so only a fatal signal aborts it */
	PENDING_QUERY,	 /* the same, but safe to abort if the signal is unknown */
	PENDING_ENDLESS, /* may never end, so any signal or the freezer aborts it */
};

struct pending {
	_Atomic(fuse_req_t) request; /* NULL once it is aborted or taken */
	enum pending_kind kind;
	pid_t thread;
	_Atomic uint64_t interrupted_ns;
	struct timer timer;
};

/* Each call needs a pending_take before `pending` is freed or used again. */
void pending_begin(struct pending *pending, fuse_req_t request, enum pending_kind kind);
bool pending_is_waiting(const struct pending *pending);
/* Returns the request, which now needs a reply, or NULL if it was aborted. */
fuse_req_t pending_take(struct pending *pending);
/* Replies with an errno, unless the request was aborted. */
void pending_fail(struct pending *pending, int code);

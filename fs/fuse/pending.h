#pragma once

/*
 * A request that may take long. Once the daemon has read a request, its caller cannot die, stop or
 * freeze until the answer comes. So a timer answers EINTR when the caller has to leave, and
 * whoever is doing the work finds the request gone.
 */

#include "pmc/base/timer.h"

#include <fuse_lowlevel.h>
#include <stdatomic.h>

enum pending_kind {
	PENDING_CHANGE,	 /* may yet take effect, so only a caller that is dying leaves */
	PENDING_QUERY,	 /* changes nothing, and ends by itself */
	PENDING_ENDLESS, /* may never end, so it gives way to any signal and to the freezer */
};

struct pending {
	_Atomic(fuse_req_t) request; /* NULL once it is answered or taken */
	enum pending_kind kind;
	pid_t thread;
	_Atomic uint64_t interrupted_ns;
	struct timer timer;
};

/* Each call needs a pending_take before `pending` is freed or used again. */
void pending_begin(struct pending *pending, fuse_req_t request, enum pending_kind kind);
bool pending_is_waiting(const struct pending *pending);
/* Returns the request for you to answer, or NULL if the caller has left. */
fuse_req_t pending_take(struct pending *pending);
/* Answers with an errno, unless the caller has left. */
void pending_fail(struct pending *pending, int code);

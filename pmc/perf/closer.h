#pragma once

#include "pmc/event/event.h"

#include <sys/types.h>

/*
 * Closes a disabled descriptor of `event`. The last close of a tracepoint waits 50 ms for RCU, so
 * tracepoints are closed on a timer thread, round robin between users, holding their event.
 */
void closer_close(int fd, struct event *event, uid_t payer);
/* Blocks while this user has too many closes pending. Hold no bank's lock. */
void closer_throttle(uid_t payer);

/* These bracket closes that another thread does, so that closer_wait includes them. */
void closer_expect(void);
void closer_done(void);
/* Waits for all the closes that are pending or expected. */
void closer_wait(void);

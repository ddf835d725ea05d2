#pragma once

#include "pmc/event/event.h"

#include <sys/types.h>

/*
 * Closes a disabled descriptor of `event`. The last close of a tracepoint takes the kernel 50 ms,
 * so those wait for another thread, and keep their event alive until then. Payers take turns.
 */
void closer_close(int fd, struct event *event, uid_t payer);
/* Waits while this payer has many closes pending, so that they cannot pile up. Lock no bank. */
void closer_throttle(uid_t payer);

/* Between these two, some other thread has descriptors to close. */
void closer_expect(void);
void closer_done(void);
/* Waits for all the closes that are pending or expected. */
void closer_wait(void);

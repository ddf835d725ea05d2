#pragma once

#include "pmc/event.h"

/*
 * Closes a disabled descriptor of `event`. The last close of a tracepoint takes the kernel 50 ms,
 * so those wait for another thread, and keep their event alive until then.
 */
void closer_close(int fd, struct event *event);
/* Waits for the closes that are pending. */
void closer_wait(void);
/* Does so only if there are many, so that nobody makes them faster than they go. Hold no lock. */
void closer_throttle(bool privileged);

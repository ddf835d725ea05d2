#pragma once

#include "pmc/event.h"

/*
 * Closes a disabled descriptor of `event`. The last close of a tracepoint takes the kernel 50 ms,
 * so those wait for another thread, and keep their event alive until then.
 */
void closer_close(int fd, struct event *event);
/* Waits for the closes that are pending. Returns whether there were any. */
bool closer_wait(void);

#pragma once

/*
 * Under -o keep, a process that shares the daemon's table of descriptors, and maps its ring
 * buffers, so that they outlive it. When the parent says so, it starts a successor with them.
 */

#include "pmc/base/error.h"

/* Call it on the main thread once there is a state, while the daemon is still small. */
int holder_start(struct error *err);
/* From now on, this thread replaces a holder that dies. */
void holder_keep_alive(void);

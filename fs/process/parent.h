#pragma once

/*
 * The parent passes signals on to the daemon, and exits with it. It alone decides when a successor
 * takes over, so there is never more than one daemon. Under -o keep it replaces one that has
 * failed.
 */

#include "pmc/base/error.h"

/* For -o keep. Returns in the first daemon. The parent closes `ready`, which may be -1. */
int parent_fork(int ready, struct error *err);
/* Makes a daemon that has no parent into that of its successor, in the successor's program. */
_Noreturn void parent_become(pid_t successor, int channel);
/* For ROLE_PARENT. */
_Noreturn void parent_run(void);

#pragma once

/* Who a writer is to the kernel, and which threads it would let them inspect. */

#include "pmc/base/caller.h"

/*
 * Fills in a writer's credentials, while its thread waits. Root or the host owner in another user
 * namespace, or root without CAP_PERFMON or CAP_SYS_ADMIN, becomes NOBODY, so that nothing that it
 * chooses is saved as theirs.
 */
int caller_identify(struct caller *caller, struct error *err);

/*
 * Fails with EPERM where the kernel's ptrace_may_access would, and also unless all the thread's ids
 * are the caller's. ESRCH is a thread that has gone. It takes no account of `privileged`.
 */
int thread_check_access(pid_t thread, const struct caller *caller, struct error *err);

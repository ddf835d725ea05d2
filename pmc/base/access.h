#pragma once

/* Reads a writer's credentials, and decides which threads the writer may measure. */

#include "pmc/base/caller.h"

/*
 * Fills in the credentials of a writer that is blocked in its request. Root or the host owner in
 * another user namespace, or root without CAP_PERFMON or CAP_SYS_ADMIN, loses `privileged` and
 * becomes NOBODY, so that its commands are not saved as root's or the host owner's.
 */
int caller_identify(struct caller *caller, struct error *err);

/*
 * Whether CAP_DAC_OVERRIDE or CAP_DAC_READ_SEARCH lets a thread open a file that has this owner,
 * whatever its mode. Returns 1, 0 or -1.
 */
int thread_overrides_mode(pid_t thread, uid_t uid, gid_t gid, bool writes, struct error *err);

/*
 * Fails with EPERM where the kernel's ptrace_may_access would, and also unless all the thread's ids
 * are the caller's. Fails with ESRCH if the thread has exited. Ignores `privileged`.
 */
int thread_check_access(pid_t thread, const struct caller *caller, struct error *err);

#pragma once

/* Which process is meant, whether it lives, and whose it is. */

#include "pmc/base/caller.h"

struct task {
	pid_t pid, tid;
};

/* The process that a caller means by `number`, which is in the caller's own PID namespace. */
int process_find(pid_t number, const struct caller *caller, pid_t *pid, struct error *err);
/* The one that is `number` in the procfs that the caller has mounted. For caller_call's work. */
int process_find_in(int proc, pid_t number, const struct caller *caller, pid_t *pid,
		    struct error *err);
/* Fails unless the caller's pids are the kernel's own, which tracepoints record. */
int process_check_kernel_ids(const struct caller *caller, struct error *err);
/* Returns a pidfd, or -1 with errno set. */
int process_pin(pid_t pid);
bool process_has_exited(int pidfd);
/*
 * Fails with EPERM unless the caller may measure the task, and with ESRCH unless that is still one
 * of the pinned process. Any other code, such as a shortage, says nothing of the task.
 */
int task_check_access(const struct task *task, int pidfd, const struct caller *caller,
		      struct error *err);

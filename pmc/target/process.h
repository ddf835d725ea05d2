#pragma once

/* Translates pids between PID namespaces, and checks that a task is alive and measurable. */

#include "pmc/base/caller.h"

struct task {
	pid_t pid, tid;
};

/* Translates `number` from the caller's PID namespace to the daemon's. */
int process_find(pid_t number, const struct caller *caller, pid_t *pid, struct error *err);
/* The same for /proc/NUMBER in `proc`, the caller's procfs. For caller_call jobs. */
int process_find_in(int proc, pid_t number, const struct caller *caller, pid_t *pid,
		    struct error *err);
/* Fails unless the caller is in the initial PID namespace, whose pids tracepoints record. */
int process_check_kernel_ids(const struct caller *caller, struct error *err);
/* Returns a pidfd, or -1 with errno set. */
int process_pin(pid_t pid);
bool process_has_exited(int pidfd);
/*
 * Fails with EPERM unless the caller may measure the task, and with ESRCH if the task has left the
 * process of `pidfd`. Any other error, such as ENOMEM, says nothing about the task.
 */
int task_check_access(const struct task *task, int pidfd, const struct caller *caller,
		      struct error *err);

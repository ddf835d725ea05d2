#pragma once

/* Which process is meant, whether it lives, and whose it is. */

#include "pmc/base/caller.h"

struct task {
	pid_t pid, tid;
};

/* The process that a caller means by `number`, which is in the caller's own PID namespace. */
int process_find(pid_t number, const struct caller *caller, pid_t *pid, struct error *err);
/* Returns a pidfd, or -1 with errno set. */
int process_pin(pid_t pid);
bool process_has_exited(int pidfd);
/* Whether the caller may measure the task, and it is still one of the pinned process. */
bool task_is_open_to(const struct task *task, int pidfd, const struct caller *caller);

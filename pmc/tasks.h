#pragma once

/* The threads of a process and of its descendants. */

#include "pmc/target.h"

struct task {
	pid_t pid, tid;
};

/* Start with all zeroes. */
struct task_list {
	struct task *tasks;
	size_t count;
	struct process *processes; /* all on the machine, by pid, to make the next scan quick */
	size_t process_count;
};

/* Brings the list up to date. Returns 1 if it now has a task that it lacked, else 0 or -1. */
int tasks_scan(struct task_list *list, const struct target *target, struct error *err);
void tasks_free(struct task_list *list);

/* The process that a caller means by `number`, which is in the caller's own PID namespace. */
int process_find(pid_t number, const struct caller *caller, pid_t *pid, struct error *err);
/* Returns a pidfd, or -1 with errno set. */
int process_pin(pid_t pid);
bool process_has_exited(int pidfd);
/* Whether the caller may measure the task, and it is still one of the pinned process. */
bool task_is_open_to(const struct task *task, int pidfd, const struct caller *caller);

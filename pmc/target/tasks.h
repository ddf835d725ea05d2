#pragma once

/* The threads of a process and of its descendants. */

#include "pmc/target/process.h"
#include "pmc/target/target.h"

/* Start with all zeroes. */
struct task_list {
	struct task *tasks;
	size_t count;
	struct process *processes; /* all on the machine, by pid, to make the next scan quick */
	size_t process_count;
};

/*
 * Brings the list up to date. Returns 1 if it now has a task that it lacked, else 0 or -1. The
 * `known` processes belong to the tree, whoever their parents are now.
 */
int tasks_scan(struct task_list *list, const struct target *target, const pid_t *known,
	       size_t known_count, struct error *err);
/* Gives the tasks, but for `except`, the time to finish any fork that they are in the middle of. */
void tasks_await_forks(const struct task_list *list, pid_t except);
void tasks_free(struct task_list *list);

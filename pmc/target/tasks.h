#pragma once

/* The threads of a process and of its descendants. */

#include "pmc/target/process.h"
#include "pmc/target/target.h"

/* Start with all zeroes. */
struct task_list {
	struct task *tasks;
	size_t count;
	struct process *processes; /* every process, sorted by pid; a cache for the next scan */
	size_t process_count;
};

/*
 * Updates the list. Returns 1 if it gained a task, else 0 or -1. The `known` processes belong to
 * the tree even if they have been reparented.
 */
int tasks_scan(struct task_list *list, const struct target *target, const pid_t *known,
	       size_t known_count, struct error *err);
/* Waits long enough for each task, other than `except`, to finish a fork that is in progress. */
void tasks_await_forks(const struct task_list *list, pid_t except);
void tasks_free(struct task_list *list);

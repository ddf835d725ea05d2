#pragma once

/* The threads of a process and of its descendants. */

#include "pmc/process.h"
#include "pmc/target.h"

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

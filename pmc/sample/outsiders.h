#pragma once

/*
 * A process can enter a cgroup, be sampled and exit before /proc can be read. So a cgroup's tracker
 * mirrors the present names and mappings of the processes outside. A mirror is no part of the
 * history, holds no file, and goes when its process does.
 */

#include "pmc/base/pairmap.h"
#include "pmc/sample/proc_scan.h"

struct outsider {
	pid_t pid;
	struct proc_snapshot state; /* from its time_ns on */
	bool is_partial;
	uint64_t end_ns;	 /* of an exit or exec, or NEVER */
	struct outsider *before; /* an earlier state that may still get samples */
};

struct outsiders {
	struct pairmap by_pid;
	uint64_t bytes, max_bytes;
	uint64_t pruned_ns;
	bool has_ended; /* some state, since the last pruning */
};

void outsiders_init(struct outsiders *outsiders);
void outsiders_clear(struct outsiders *outsiders);

/* These do what they can without memory, or past `max_bytes`. A NULL state is empty. */
void outsiders_start(struct outsiders *outsiders, pid_t pid, const struct proc_snapshot *state,
		     uint64_t time_ns);
void outsiders_fork(struct outsiders *outsiders, pid_t parent, pid_t parent_tid, pid_t pid,
		    pid_t tid, uint64_t time_ns);
void outsiders_name(struct outsiders *outsiders, pid_t pid, pid_t tid, const char *comm);
void outsiders_map(struct outsiders *outsiders, pid_t pid, const struct region *region);
void outsiders_exit(struct outsiders *outsiders, pid_t pid, uint64_t time_ns);

/* Removes a process, and returns its states, oldest first through `before`. Or NULL. */
struct outsider *outsiders_take(struct outsiders *outsiders, pid_t pid);
/* Frees that list. Accepts NULL. */
void outsider_free(struct outsider *outsider);
/* Now and then, frees the states that had ended by this time. Returns whether more will go. */
bool outsiders_prune(struct outsiders *outsiders, uint64_t time_ns);

#pragma once

/*
 * Samples do not record a cgroup, so a process's is read from /proc while it still runs. One that
 * has exited, or has left the bank's cgroup, is known only to have been in that.
 */

#include "fs/profile/calltree.h"

struct process_cgroups {
	struct tree_builder *builder;
	uint32_t target; /* the bank's cgroup; a string of the tree */
	struct pairmap known;
};

/* `target` may be NULL. */
void process_cgroups_init(struct process_cgroups *cgroups, struct tree_builder *builder,
			  const struct target *target);
void process_cgroups_free(struct process_cgroups *cgroups);
/*
 * Sets `*cgroup` to a string of the tree. `comm`, the main thread's, tells the sampled process from
 * a later one with its pid. It may be NULL.
 */
int process_cgroups_find(struct process_cgroups *cgroups, pid_t pid, const char *comm,
			 uint32_t *cgroup, struct error *err);

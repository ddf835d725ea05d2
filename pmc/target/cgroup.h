#pragma once

/* Finds, opens and watches the cgroup at a target's path. */

#include "pmc/target/target.h"

/* Where cgroup v2 is mounted, or NULL. A target's path starts there. */
const char *cgroup_root(struct error *err);
/* Returns 0 if the caller may target the cgroup at that path, or else EPERM or another errno. */
int cgroup_check_owner(int from, const char *cgroup, const struct caller *caller);

/*
 * Opens the cgroup now at a target's path. ENOENT means that there is none, or none that the
 * target's chooser owns. `id` is its inode number, which cgroupfs never reuses.
 */
int cgroup_open(const struct target *target, uint64_t *id, struct error *err);
/* That id alone, or 0. */
uint64_t cgroup_id(const struct target *target);
/* Adds inotify watches along the path. Call it again after each change. */
int cgroup_monitor(const struct target *target, struct error *err);
/* Watches the names that affect what cgroup_open finds. */
struct cgroup_watch *cgroup_make_watch(const struct target *target, struct error *err);
/*
 * Whether the target's cgroup is still the one with this id, holds no task and has never run one.
 * Sets `used_ns` to its CPU time, if that can be had.
 */
bool cgroup_is_unused(const struct target *target, uint64_t id, uint64_t *used_ns);

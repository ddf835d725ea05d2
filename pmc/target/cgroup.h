#pragma once

#include "pmc/target/target.h"

/* Where cgroup v2 is mounted, or NULL. A target's path starts there. */
const char *cgroup_root(struct error *err);
/* Returns 0 if the caller may target the cgroup at that path, or else EPERM or another errno. */
int cgroup_check_owner(int from, const char *cgroup, const struct caller *caller);

/*
 * Opens what is now at a cgroup target's path. ENOENT means that nothing is, or nothing that the
 * target's chooser owns. `id` differs for each cgroup that has ever been there.
 */
int cgroup_open(const struct target *target, uint64_t *id, struct error *err);
/* That id alone, or 0. */
uint64_t cgroup_id(const struct target *target);
/* Has the monitor report changes along the path. Call again after each. */
int cgroup_monitor(const struct target *target, struct error *err);
/* In the names whose change may change what cgroup_open finds. */
struct cgroup_watch *cgroup_make_watch(const struct target *target, struct error *err);

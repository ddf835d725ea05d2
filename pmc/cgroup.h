#pragma once

#include "pmc/target.h"

/* Checks a path that the caller typed, and returns it relative to the cgroup root, to be freed. */
char *cgroup_resolve(const char *path, const struct caller *caller, struct error *err);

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
struct interest *cgroup_interest(const struct target *target, struct error *err);

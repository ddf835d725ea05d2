#pragma once

/*
 * Where a caller is among the cgroups. These are for caller_call's work, before caller_assume.
 * Their paths start at cgroup_root, and are empty or have a slash first.
 */

#include "pmc/base/caller.h"

#include <limits.h>

int cgroup_of_caller(const struct caller *caller, char path[PATH_MAX], struct error *err);
/*
 * Turns a path below the root of the caller's cgroup namespace, in place. One without a slash
 * first, from a caller in the daemon's namespace, starts at cgroup_root as it does when read back.
 */
int cgroup_from_namespace(const struct caller *caller, char path[PATH_MAX], struct error *err);

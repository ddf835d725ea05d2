#pragma once

/*
 * Translates cgroup paths from a caller's cgroup namespace. For caller_call jobs, before
 * caller_assume. Results are relative to cgroup_root, and are empty or start with a slash.
 */

#include "pmc/base/caller.h"

#include <limits.h>

int cgroup_of_caller(const struct caller *caller, char path[PATH_MAX], struct error *err);
/*
 * Translates `path` in place. A relative path from a caller in the daemon's namespace is already
 * relative to cgroup_root, as ctl prints it.
 */
int cgroup_from_namespace(const struct caller *caller, char path[PATH_MAX], struct error *err);

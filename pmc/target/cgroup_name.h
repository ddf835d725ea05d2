#pragma once

#include "pmc/base/caller.h"

/* Checks a path that the caller typed, and returns it relative to cgroup_root, to be freed. */
char *cgroup_resolve(const char *path, const struct caller *caller, struct error *err);

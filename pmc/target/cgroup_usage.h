#pragma once

#include "pmc/target/target.h"

/*
 * Whether the target's cgroup is still the one with this id, holds no task and has never run one.
 * Sets `used_ns` to its CPU time, if that can be had.
 */
bool cgroup_is_unused(const struct target *target, uint64_t id, uint64_t *used_ns);

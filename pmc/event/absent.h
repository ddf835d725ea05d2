#pragma once

/* A name that is unknown here may be a mistake (EINVAL), or real on other machines (EOPNOTSUPP). */

#include <stdbool.h>

bool pmu_is_real_elsewhere(const char *pmu);
/* The name is at most MAX_EVENT_NAME bytes. */
bool name_is_real_elsewhere(const char *name);

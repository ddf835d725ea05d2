#pragma once

/* A name that is unknown here may be a mistake (EINVAL), or real on other machines (EOPNOTSUPP). */

#include "pmc/names/syntax.h"

bool pmu_is_real_elsewhere(const char *pmu);
/* Fails for a name that no family claims. It is at most MAX_EVENT_NAME bytes. */
int unknown_fail(const struct parse_state *parse, const char *name, struct error *err);
/* Fails if the name may be unknown only because tracefs is out of reach. */
int unknown_check_tracefs(const char *name, struct error *err);
/* Adds to the reason the nearest names of every family, or where else to look. */
void unknown_suggest(const char *name, struct error *err);

#pragma once

/* Errors for unknown names: EINVAL for a typo, EOPNOTSUPP for an event of other machines. */

#include "pmc/names/syntax.h"

bool pmu_is_real_elsewhere(const char *pmu);
/* Fails for a name that no syntax matches. `name` is at most MAX_EVENT_NAME bytes. */
int unknown_fail(const struct parse_state *parse, const char *name, struct error *err);
/* Fails if the name looks like a tracepoint and tracefs is unavailable. */
int unknown_check_tracefs(const char *name, struct error *err);
/* Appends to err->text the nearest names in any syntax, or where else to look. */
void unknown_suggest(const char *name, struct error *err);

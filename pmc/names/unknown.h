#pragma once

/* Errors for unknown names: EINVAL for a typo, EOPNOTSUPP for an event of other machines. */

#include "pmc/names/syntax.h"

bool pmu_is_real_elsewhere(const char *pmu);
/* Fails for a name that no syntax matches. `name` is at most MAX_EVENT_NAME bytes. */
int unknown_fail(const struct parse_state *parse, const char *name, struct error *err);
/* As parse_encode_as, but fails with EOPNOTSUPP in place of returning NO_MATCH. */
int parse_redirect(struct parse_state *parse, const char *name, struct error *err);
/* Appends to err->text the nearest names in any syntax, or where else to look. */
void unknown_suggest(const struct parse_state *parse, const char *name, struct error *err);

#pragma once

/* A PMU's aliases: the named events in its events directory in sysfs. */

#include "pmc/event/terms.h"

#include <limits.h>

struct alias {
	char name[NAME_MAX + 1];
	char definition[MAX_TERMS_TEXT];
};

typedef int alias_visitor(const struct alias *alias, void *context, struct error *err);

/* Returns 1, or 0 if the PMU has no such alias. Letter case does not matter. */
int alias_find(struct alias *alias, const char *pmu, const char *name, struct error *err);
/* As alias_find, for the first alias of the part's PMU that has the part's config. */
int alias_find_config(struct alias *alias, const struct event_part *part, struct error *err);
/* Refuses an event that an Arm core does not implement, which would open and count nothing. */
int alias_check_implemented(const struct event *event, const struct event_part *part,
			    struct error *err);
/* Stops at the first result other than 0, and returns it. */
int aliases_for_each(const char *pmu, alias_visitor *visit, void *context, struct error *err);

/* Sets the alias's fields, except those in `given`, which may be NULL. */
int alias_set_fields(struct perf_event_attr *attr, const char *pmu, const struct alias *alias,
		     const struct terms *given, struct error *err);
/* Applies the alias's .scale, .unit, .snapshot and .per-pkg to the event and its last part. */
int alias_describe(struct event *event, const struct alias *alias, struct error *err);

#pragma once

/* Encodes an event of perf's tables on one PMU. */

#include "pmc/tables/tables.h"

/* Adds a part with the entry's fields, except those in `given`, which may be NULL. */
int table_event_add(struct event *event, const char *pmu, const struct table_event *entry,
		    const struct terms *given, struct error *err);
/* Lists the events that pass a trial open. */
int table_list(event_visitor *visit, void *context, struct error *err);

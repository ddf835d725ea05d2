#pragma once

/* Parses one entry of a table, with the meaning that perf's jevents.py gives its fields. */

#include "pmc/tables/index.h"

/* Errors name the file and the line. `description` may be NULL. */
int entry_event(const struct table_index *index, const struct index_row *row,
		struct table_event *event, struct text *description, struct error *err);
/*
 * Appends a table_metric's strings in order, each with its NUL. Returns 0 and appends nothing if
 * no PMU here matches its Compat.
 */
int entry_metric(const struct table_index *index, const struct index_row *row, struct text *strings,
		 struct error *err);
/* Returns 1 if a PMU's identifier in sysfs matches `compat`. */
int compat_matches(const char *compat, const char *pmu, struct error *err);

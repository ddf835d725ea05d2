#pragma once

/* perf's tables of vendor events and metrics for this machine, loaded on first use. Thread-safe. */

#include "pmc/base/error.h"

/* No string is NULL: one that the table leaves out is empty. */
struct table_metric {
	const char *name;
	const char *pmu; /* empty for the core PMU */
	const char *expression, *threshold;
	const char *groups; /* joined by semicolons */
	const char *scale_unit, *constraint, *description;
};

/* The array is valid until names_finish. Without tables, the count is 0. */
int tables_metrics(const struct table_metric **metrics, size_t *count, struct error *err);
/* Whether this CPU matches an id in the syntax of mapfile.csv. */
bool tables_cpuid_matches(const char *id);
/* A phrase that says how to get tables for this CPU, or NULL if there are some. */
const char *tables_remedy(void);

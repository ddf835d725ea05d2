#pragma once

/*
 * perf's tables of vendor events and metrics for this machine. They are indexed on first use, and
 * again when their files change. Thread-safe. Only a shortage fails a walk: it skips a bad entry,
 * which tables_describe reports.
 */

#include "pmc/event/alias.h"
#include "pmc/event/pmu.h"

enum {
	MAX_TABLE_BYTES = 16 << 20, /* in one file */
	MAX_TABLE_ENTRY_BYTES = 64 << 10,
	MAX_TABLE_ENTRIES = 100000,
	MAX_TABLE_FILES = 256,
	MAX_TABLE_PATTERN = 127, /* a CPU's id in mapfile.csv, or a Compat */
};

/* An alias that the tables give to each PMU for which table_event_is_on is true. */
struct table_event {
	struct alias alias;
	char pmu[MAX_PMU_NAME + 1]; /* without its numbers; empty for a core PMU */
	char compat[MAX_TABLE_PATTERN + 1];
	uint64_t
		cores; /* a bit for each core PMU of this event's model, in pmu_core_name's order */
	double scale;
	char unit[sizeof(((struct event *)0)->unit)];
	bool per_package;
};

/* No string is NULL: one that the table leaves out is empty. */
struct table_metric {
	const char *name;
	const char *pmu; /* empty for the core PMU */
	const char *expression, *threshold;
	const char *groups; /* joined by semicolons */
	const char *scale_unit, *constraint, *description;
};

/* Stops a walk with any result other than 0. */
typedef int table_event_visitor(const struct table_event *event, const char *description,
				void *context, struct error *err);

/* Takes a pmu-events/arch directory in place of the installed one. Call before threads start. */
int tables_set_directory(const char *directory, struct error *err);

/* Expires the memos if the tables have changed. Every other function does so too. */
int tables_refresh(struct error *err);

/* Returns how many events have this name, in any letter case. The caller frees the array. */
int tables_find(const char *name, struct table_event **events, struct error *err);
/* Returns 1 if the event belongs to that PMU. */
int table_event_is_on(const struct table_event *event, const char *pmu, struct error *err);
int tables_for_each_event(table_event_visitor *visit, void *context, struct error *err);
/* Much faster, but gives only names, whether or not their PMUs are present. */
int tables_for_each_name(event_visitor *visit, void *context, struct error *err);

/* The array is valid until names_finish. Without tables, the count is 0. */
int tables_metrics(const struct table_metric **metrics, size_t *count, struct error *err);
/* Whether this CPU matches an id in the syntax of mapfile.csv. */
bool tables_cpuid_matches(const char *id);

/* A phrase that says how to get tables for this CPU, or NULL if there are some. */
const char *tables_remedy(void);
/* Returns true, and says why, if one of this machine's files did not load. */
bool tables_are_incomplete(struct error *why);
/* Appends the lines `tables` and `tables_error` of the info file. */
int tables_describe(struct text *out, struct error *err);
void tables_finish(void);

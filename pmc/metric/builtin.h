#pragma once

/* The metrics that need no tables. */

#include "pmc/event/event.h"
#include "pmc/tables/tables.h"

enum builtin_flag {
	BUILTIN_SOFTWARE = 1 << 0,   /* needs no PMU */
	BUILTIN_TASKS = 1 << 1,	     /* wrong for CPUs, whose clock includes idle time */
	BUILTIN_TOPDOWN = 1 << 2,    /* gives way to the tables' metric of the same name or group */
	BUILTIN_ROUGH = 1 << 3,	     /* lacks a correction, whose events were not counted */
	BUILTIN_CORRECTION = 1 << 4, /* is of P-cores alone, even in a sum over both types */
};

/*
 * Consecutive rows of one name are alternatives, and the first that can work is taken. A row with
 * no description is only a part of others. Unlike in the tables, counts are multiplied by their
 * events' scales.
 */
struct builtin {
	struct table_metric metric;
	unsigned flags;
};

extern const struct builtin builtins[];
extern const size_t builtin_count;

/* As names_lookup, but cached, for the names in the rows and in the tables' descriptions. */
struct event *builtin_lookup(const char *name, struct error *err);
/*
 * Returns 1 if `counted` counts what `wanted` does on each PMU that it has a part on, perhaps by
 * another name: r3c for cycles, or cpu-clock for task-clock. Precision and :H do not matter.
 */
int builtin_matches(const struct event *counted, const struct event *wanted, struct error *err);
/* Empties the cache. No other thread may be using it. */
void builtins_finish(void);

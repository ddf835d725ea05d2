#pragma once

/* Finds metrics by name or group, among the built-in ones and the tables'. */

#include "pmc/metric/builtin.h"
#include "pmc/target/target.h"

enum {
	MAX_METRIC_NAME = 127
};

enum origin {
	ORIGIN_USER,
	ORIGIN_BUILTIN, /* `metric` is in the first struct builtin of its name */
	ORIGIN_TABLE,
};

struct definition {
	const struct table_metric *metric;
	enum origin origin;
};

/* The metrics for one target, or for any if that is NULL. Zero-initialize the rest. */
struct metric_catalogue {
	const struct target *target;
	bool is_loaded;
	bool has_core, has_atom; /* the target has CPUs of that type of a hybrid CPU */
	const struct table_metric *table;
	size_t table_count;
};

/* `name` is unique, and fit for a file. Returns 0 to go on, or -1. */
typedef int definition_visitor(struct definition definition, const char *name, void *context,
			       struct error *err);

/*
 * Visits the metric of this name, for each type of core, or the members of this group, or all for
 * NULL. Returns how many, or -1.
 */
int catalogue_visit(struct metric_catalogue *catalogue, const char *name, definition_visitor *visit,
		    void *context, struct error *err);
/* Finds what `name` means in the formula of `from`. Returns 1, 0 if it is no metric, or -1. */
int catalogue_lookup(struct metric_catalogue *catalogue, struct definition from, const char *name,
		     struct definition *found, struct error *err);
/* Finds the metric that this one is a part of in top-down. */
bool catalogue_parent(struct metric_catalogue *catalogue, struct definition child,
		      struct definition *parent);
/* cpu_core or cpu_atom, or empty unless the metric is for one type of core. */
const char *definition_core_type(struct definition definition);
bool metric_is_in_group(const struct table_metric *metric, const char *group);

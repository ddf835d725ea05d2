#include "pmc/metric/catalogue.h"

#include "pmc/event/pmu.h"

#include <stdio.h>

#define P_CORE "cpu_core"
#define E_CORE "cpu_atom"
#define CHILDREN "_group"

/* Returns 1 if the target has one of the PMU's CPUs, or `absent` if there is no such PMU. */
static int is_covered(const struct target *target, const char *pmu, int absent, struct error *err)
{
	struct cpuset cpus;
	const int found = pmu_read_cpus(pmu, "cpus", &cpus, err);

	if (found <= 0)
		return found < 0 ? -1 : absent;
	cpuset_for_each(cpu, &cpus)
		if (!target || target->kind != TARGET_CPUS || cpuset_has(&target->cpus, cpu))
			return 1;
	return 0;
}

static int load(struct metric_catalogue *catalogue, struct error *err)
{
	if (catalogue->is_loaded)
		return 0;
	const int core = is_covered(catalogue->target, P_CORE, 1, err);
	const int atom = core < 0 ? -1 : is_covered(catalogue->target, E_CORE, 0, err);
	if (atom < 0 || tables_metrics(&catalogue->table, &catalogue->table_count, err) < 0)
		return -1;
	catalogue->has_core = core;
	catalogue->has_atom = atom;
	catalogue->is_loaded = true;
	return 0;
}

const char *definition_core_type(struct definition definition)
{
	const char *pmu = definition.metric->pmu;

	return strcmp(pmu, P_CORE) == 0 || strcmp(pmu, E_CORE) == 0 ? pmu : "";
}

bool metric_is_in_group(const struct table_metric *metric, const char *group)
{
	const size_t length = strlen(group);

	for (const char *at = metric->groups; *at; at += strcspn(at, ";"), at += *at == ';')
		if (strncasecmp(at, group, length) == 0 && (!at[length] || at[length] == ';'))
			return true;
	return false;
}

static bool applies(const struct metric_catalogue *catalogue, const struct table_metric *metric)
{
	return strcmp(metric->pmu, P_CORE) == 0	  ? catalogue->has_core
	       : strcmp(metric->pmu, E_CORE) == 0 ? catalogue->has_atom
						  : true;
}

/* The row of this name for `pmu`, or else one for any core that the target has, P-cores first. */
static const struct table_metric *find_in_table(const struct metric_catalogue *catalogue,
						const char *name, const char *pmu)
{
	const struct table_metric *best = NULL;

	for (size_t i = 0; i < catalogue->table_count; i++) {
		const struct table_metric *row = &catalogue->table[i];

		if (strcasecmp(row->name, name) != 0 || !applies(catalogue, row))
			continue;
		if (strcmp(row->pmu, pmu) == 0)
			return row;
		if (!best || strcmp(row->pmu, P_CORE) == 0)
			best = row;
	}
	return best;
}

/* Whatever the target, so that a name never passes from one type of core to the other. */
static bool is_first_of_name(const struct metric_catalogue *catalogue,
			     const struct table_metric *row)
{
	struct metric_catalogue whole = *catalogue;

	whole.has_core = true;
	return find_in_table(&whole, row->name, "") == row;
}

static const struct builtin *find_builtin(const char *name)
{
	for (size_t i = 0; i < builtin_count; i++)
		if (strcasecmp(builtins[i].metric.name, name) == 0)
			return &builtins[i];
	return NULL;
}

static void make_name(char name[MAX_METRIC_NAME + 1], const struct table_metric *row, bool with_pmu)
{
	snprintf(name, MAX_METRIC_NAME + 1, "%s%s%s", row->name, with_pmu ? "." : "",
		 with_pmu ? row->pmu : "");
	for (char *at = name; *at; at++)
		if (*at <= ' ' || *at > '~' || strchr("/,;=#\"'", *at) ||
		    (at == name && *at == '.'))
			*at = '_';
}

struct catalogue_search {
	const char *name;
	definition_visitor *visit;
	void *context;
	int count;
};

static int visit_table(const struct metric_catalogue *catalogue, struct catalogue_search *search,
		       struct error *err)
{
	char plain[MAX_METRIC_NAME + 1], full[MAX_METRIC_NAME + 1];

	for (size_t i = 0; i < catalogue->table_count; i++) {
		const struct table_metric *row = &catalogue->table[i];
		const struct builtin *builtin;

		make_name(plain, row, false);
		make_name(full, row, *row->pmu);
		if (search->name && strcasecmp(plain, search->name) != 0 &&
		    strcasecmp(full, search->name) != 0 && !metric_is_in_group(row, search->name))
			continue;
		if (find_in_table(catalogue, row->name, row->pmu) != row)
			continue;
		struct definition definition = { row, ORIGIN_TABLE };
		const char *name = is_first_of_name(catalogue, row) ? plain : full;
		if ((builtin = find_builtin(name)) && !(builtin->flags & BUILTIN_TOPDOWN)) {
			if (!search->name)
				continue;
			definition = (struct definition){ &builtin->metric, ORIGIN_BUILTIN };
			name = builtin->metric.name;
		}
		search->count++;
		if (search->visit(definition, name, search->context, err) < 0)
			return -1;
	}
	return 0;
}

static int visit_builtins(const struct metric_catalogue *catalogue, struct catalogue_search *search,
			  unsigned topdown, struct error *err)
{
	for (const struct builtin *row = builtins; row < builtins + builtin_count; row++) {
		const struct table_metric *metric = &row->metric;

		if ((row->flags & BUILTIN_TOPDOWN) != topdown || !*metric->description ||
		    (search->name && strcasecmp(metric->name, search->name) != 0 &&
		     !metric_is_in_group(metric, search->name)) ||
		    find_builtin(metric->name) != row ||
		    (topdown && find_in_table(catalogue, metric->name, "")))
			continue;
		search->count++;
		if (search->visit((struct definition){ metric, ORIGIN_BUILTIN }, metric->name,
				  search->context, err) < 0)
			return -1;
	}
	return 0;
}

int catalogue_visit(struct metric_catalogue *catalogue, const char *name, definition_visitor *visit,
		    void *context, struct error *err)
{
	struct catalogue_search search = { name, visit, context, 0 };

	if (visit_builtins(catalogue, &search, 0, err) < 0)
		return -1;
	if ((!name || !search.count) &&
	    (load(catalogue, err) < 0 || visit_table(catalogue, &search, err) < 0))
		return -1;
	if ((!name || !search.count) &&
	    visit_builtins(catalogue, &search, BUILTIN_TOPDOWN, err) < 0)
		return -1;
	return search.count;
}

struct definition_search {
	const char *name;
	struct definition found;
};

static int take_if_named(struct definition definition, const char *name, void *context,
			 struct error *err)
{
	struct definition_search *search = context;

	(void)err;
	if (strcasecmp(name, search->name) == 0 ||
	    (!search->found.metric && !metric_is_in_group(definition.metric, search->name)))
		search->found = definition;
	return 0;
}

int catalogue_lookup(struct metric_catalogue *catalogue, struct definition from, const char *name,
		     struct definition *found, struct error *err)
{
	struct definition_search search = { name, { NULL, from.origin } };

	if (from.origin == ORIGIN_TABLE) {
		search.found.metric = find_in_table(catalogue, name, from.metric->pmu);
	} else if (from.origin == ORIGIN_BUILTIN) {
		const struct builtin *builtin = find_builtin(name);

		search.found.metric = builtin ? &builtin->metric : NULL;
	} else if (catalogue_visit(catalogue, name, take_if_named, &search, err) < 0) {
		return -1;
	}
	*found = search.found;
	return found->metric != NULL;
}

/* The children of metric X are in the group X_group. */
bool catalogue_parent(struct metric_catalogue *catalogue, struct definition child,
		      struct definition *parent)
{
	char name[MAX_METRIC_NAME + 1];
	struct error ignored;
	size_t length;

	for (const char *at = child.metric->groups; *at; at += length + (at[length] == ';')) {
		length = strcspn(at, ";");
		if (length <= strlen(CHILDREN) ||
		    !skip_prefix(at + length - strlen(CHILDREN), CHILDREN))
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)(length - strlen(CHILDREN)), at);
		if (catalogue_lookup(catalogue, child, name, parent, &ignored) > 0 &&
		    strcmp(parent->metric->pmu, child.metric->pmu) == 0)
			return true;
	}
	return false;
}

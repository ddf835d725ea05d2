#include "pmc/event/alias.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/format.h"
#include "pmc/event/pmu.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Arm's common event numbers. A core has a sysfs alias for each that it implements. */
#define ARM_COMMON_BITS UINT64_C(0x403f)

static bool is_alias_name(const char *name)
{
	static const char *const suffixes[] = { ".scale", ".unit", ".snapshot", ".per-pkg" };
	const char *suffix = strrchr(name, '.');

	for (size_t i = 0; suffix && i < ARRAY_LEN(suffixes); i++)
		if (strcasecmp(suffix, suffixes[i]) == 0)
			return false;
	return name[0] && name[0] != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

static int read_alias(struct alias *alias, const char *pmu, const char *name, struct error *err)
{
	snprintf(alias->name, sizeof(alias->name), "%s", name);
	return pmu_read(alias->definition, sizeof(alias->definition), err, "%s/events/%s", pmu,
			name);
}

/* Stops with 1 at the first alias that has `name` or the config of `part`, or else visits all. */
struct alias_walk {
	struct alias *alias; /* receives each in turn */
	const char *pmu, *name;
	const struct event_part *part;
	alias_visitor *visit;
	void *context;
};

static int visit_if_alias(void *context, const char *name, struct error *err)
{
	const struct alias_walk *walk = context;
	struct perf_event_attr attr = { 0 };

	if (!is_alias_name(name) || (walk->name && strcasecmp(name, walk->name) != 0))
		return 0;
	const int found = read_alias(walk->alias, walk->pmu, name, err);
	if (found <= 0 || walk->name)
		return found;
	if (walk->visit)
		return walk->visit(walk->alias, walk->context, err);
	if (alias_set_fields(&attr, walk->pmu, walk->alias, NULL, err) < 0)
		return -1;
	return attr.config == walk->part->attr.config;
}

static int walk_aliases(struct alias_walk walk, struct error *err)
{
	struct dirent **entries;
	const int count = sysfs_list(&entries, PMU_DIRECTORY "/%s/events", walk.pmu);

	if (count < 0 && !sysfs_was_absent())
		return fail_errno(err, "cannot list the events of %s", walk.pmu);
	return entries_visit(entries, count, visit_if_alias, &walk, err);
}

int aliases_for_each(const char *pmu, alias_visitor *visit, void *context, struct error *err)
{
	struct alias alias;

	return walk_aliases((struct alias_walk){ &alias, pmu, .visit = visit, .context = context },
			    err);
}

int alias_find(struct alias *alias, const char *pmu, const char *name, struct error *err)
{
	if (!is_alias_name(name))
		return 0;
	const int found = read_alias(alias, pmu, name, err);
	return found ? found : walk_aliases((struct alias_walk){ alias, pmu, .name = name }, err);
}

int alias_find_config(struct alias *alias, const struct event_part *part, struct error *err)
{
	return walk_aliases((struct alias_walk){ alias, part->pmu, .part = part }, err);
}

int alias_check_implemented(const struct event *event, const struct event_part *part,
			    struct error *err)
{
	struct alias alias;

	if (!skip_prefix(part->pmu, "armv") || (part->attr.config & ~ARM_COMMON_BITS))
		return 0;
	const int found = alias_find_config(&alias, part, err);
	return found ? found
		     : fail(err, EOPNOTSUPP, "this core does not count %.100s", event->name);
}

int alias_set_fields(struct perf_event_attr *attr, const char *pmu, const struct alias *alias,
		     const struct terms *given, struct error *err)
{
	struct terms terms;

	if (terms_parse(&terms, alias->definition, strlen(alias->definition), err) < 0)
		return -1;
	for (size_t i = 0; i < terms.count; i++) {
		const struct term *term = &terms.list[i];

		if ((given && terms_find(given, term->name)) || term_is_tool_term(term))
			continue;
		if (term->value && strcmp(term->value, "?") == 0)
			return fail(err, EINVAL, "%s needs a value for %s, as in %s/%s,%s=1/",
				    alias->name, term->name, pmu, alias->name, term->name);
		if (field_set(attr, pmu, term, err) < 0)
			return -1;
	}
	return 0;
}

/* Leaves `value` as it is when there is no such file. */
static int read_property(char *value, size_t size, const char *pmu, const struct alias *alias,
			 const char *suffix, struct error *err)
{
	return pmu_read(value, size, err, "%s/events/%s.%s", pmu, alias->name, suffix);
}

int alias_describe(struct event *event, const struct alias *alias, struct error *err)
{
	struct event_part *part = &event->parts[event->part_count - 1];
	char digits[128] = "1", unit[sizeof(event->unit)] = "", snapshot[8] = "0", per_pkg[8] = "0";
	char *end;

	if (read_property(digits, sizeof(digits), part->pmu, alias, "scale", err) < 0 ||
	    read_property(unit, sizeof(unit), part->pmu, alias, "unit", err) < 0 ||
	    read_property(snapshot, sizeof(snapshot), part->pmu, alias, "snapshot", err) < 0 ||
	    read_property(per_pkg, sizeof(per_pkg), part->pmu, alias, "per-pkg", err) < 0)
		return -1;
	const double scale = strtod(digits, &end);
	if (*end || !isfinite(scale) || scale <= 0)
		return fail(err, EOPNOTSUPP, "%s/%s/ has the unknown scale \"%s\"", part->pmu,
			    alias->name, digits);
	if (pmu_set_unit(event, scale, unit, strcmp(snapshot, "0") != 0, err) < 0)
		return -1;
	if (strcmp(per_pkg, "0") != 0) {
		event->flags |= EVENT_PACKAGE;
		part->per_package = true;
	}
	return 0;
}

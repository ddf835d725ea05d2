/* Lists and resolves OA metrics as the events "oa:NAME". */

#include "gpu/oa/unit.h"
#include "pmc/base/thread.h"
#include "pmc/event/suggest.h"

#include <stdio.h>
#include <string.h>

bool oa_is_event_name(const char *event_name)
{
	return strncasecmp(event_name, OA_PREFIX, strlen(OA_PREFIX)) == 0;
}

/* A unit must be one word in a table. Intel's longer units all belong to plain ratios. */
static const char *unit_of(const struct oa_metric_def *def)
{
	const char *unit = def->unit;

	if (strcmp(unit, "percent") == 0)
		return "%";
	if (strcmp(unit, "hz") == 0)
		return "Hz";
	if (strcmp(unit, "gbps") == 0)
		return "GB/s";
	if (strcmp(unit, "number") == 0 || unit[strspn(unit, "abcdefghijklmnopqrstuvwxyz")])
		return "";
	return unit;
}

/* A recording's totals never change, so they are gauges too. */
static bool is_gauge(const struct oa_unit *unit, const struct oa_metric *metric)
{
	return metric->gauge || unit->recording;
}

static void list_names(event_visitor *visit, void *context, void *unit)
{
	struct error ignored;
	const struct oa_set *set = oa_unit_set(unit, &ignored);
	char name[sizeof(OA_PREFIX) + OA_MAX_NAME];

	for (size_t i = 0; set && i < set->metric_count; i++) {
		snprintf(name, sizeof(name), OA_PREFIX "%s", set->metrics[i].name);
		visit(&(struct event_listing){ .name = name }, context);
	}
}

void oa_list_names(struct oa_unit *unit, event_visitor *visit, void *context)
{
	GUARD(&unit->lock);
	list_names(visit, context, unit);
}

/* The same ctl line may also change the set, so search them all. oa_open checks the chosen one. */
static const struct oa_set *set_with(struct oa_unit *unit, const char *metric, struct error *err)
{
	if (oa_unit_load(unit, err) < 0)
		return NULL;
	const struct oa_set *set = oa_unit_set(unit, err);
	if (set && oa_metric_find(set, metric))
		return set;
	for (size_t i = 0; i < unit->sets.count; i++) {
		set = &unit->sets.items[i];
		if (oa_unit_offers(unit, set) && oa_metric_find(set, metric))
			return set;
	}
	error_set(err, EINVAL, "no metric set has \"%.128s\"", metric);
	suggest_among(metric, list_names, unit, err);
	return NULL;
}

static struct event *resolve(struct oa_unit *unit, const char *metric, struct error *err)
{
	const struct oa_set *set = set_with(unit, metric, err);
	struct oa_program *program = set ? oa_unit_compile(unit, set, err) : NULL;
	char name[sizeof(OA_PREFIX) + OA_MAX_NAME];

	if (!program)
		return NULL;
	const struct oa_metric_def *def = oa_metric_find(set, metric);
	const bool gauge = is_gauge(unit, &program->metrics[def - set->metrics]);

	oa_program_free(program);
	snprintf(name, sizeof(name), OA_PREFIX "%s", def->name);
	return card_event_create(name, unit_of(def), gauge && def->is_float ? 1e-6 : 1, gauge, err);
}

struct event *oa_resolve(struct oa_unit *unit, const char *name, struct error *err)
{
	GUARD(&unit->lock);
	return resolve(unit, name + strlen(OA_PREFIX), err);
}

int oa_metric_of_event(struct oa_unit *unit, const struct oa_program *program,
		       const struct event *event, struct error *err)
{
	const struct oa_set *set = program->set;
	const char *name = event->name + strlen(OA_PREFIX);
	const struct oa_metric_def *def = oa_metric_find(set, name);
	const struct oa_set *other = def ? NULL : set_with(unit, name, err);
	const struct oa_metric *metric;

	if (other)
		return fail(err, EINVAL,
			    "%s is in the metric set %s and not in %s, and a GPU samples one set "
			    "at a time; use \"metricset %s\", or clear the slot",
			    name, other->name, set->name, other->name);
	if (!def)
		return -1;
	metric = &program->metrics[def - set->metrics];
	if (!metric->available)
		return fail(err, EOPNOTSUPP,
			    "%s needs a part that this GPU lacks or does not sample", def->name);
	if (is_gauge(unit, metric) != !!(event->flags & EVENT_GAUGE) ||
	    strcmp(unit_of(def), event->unit) != 0)
		return fail(err, EINVAL,
			    "%s means something else in %s; clear the slot, choose the metric set, "
			    "and then set the event",
			    def->name, set->name);
	return (int)(def - set->metrics);
}

/* Does not wake a card for its topology, so metrics that depend on it may be left out. */
static struct oa_program *compile_for_list(struct oa_unit *unit, struct error *err)
{
	const struct oa_set *set = oa_unit_set(unit, err);

	if (!set)
		return NULL;
	if (!oa_unit_knows_device(unit) && card_state(unit->drm.card, err) == CARD_ASLEEP)
		return oa_program_compile(set, &unit->device, err);
	return oa_unit_compile(unit, set, err);
}

int oa_list(struct oa_unit *unit, event_visitor *visit, void *context, struct error *err)
{
	pthread_mutex_lock(&unit->lock);
	struct oa_program *program = compile_for_list(unit, err);
	pthread_mutex_unlock(&unit->lock);
	if (!program)
		return failure_is_transient(err) ? -1 : 0;
	for (size_t i = 0; i < program->set->metric_count; i++) {
		const struct oa_metric_def *def = &program->set->metrics[i];
		char name[sizeof(OA_PREFIX) + OA_MAX_NAME];
		const struct event_listing listing = { name, "oa", unit_of(def), def->description,
						       is_gauge(unit, &program->metrics[i]) };

		snprintf(name, sizeof(name), OA_PREFIX "%s", def->name);
		if (program->metrics[i].available)
			visit(&listing, context);
	}
	oa_program_free(program);
	return 0;
}

#include "pmc/metric/operand.h"

#include "pmc/base/array.h"
#include "pmc/event/pmu.h"
#include "pmc/event/trial.h"
#include "pmc/names/modifier.h"
#include "pmc/names/names.h"

#include <fnmatch.h>
#include <stdio.h>

/* In a hybrid CPU's metric, a bare name means the event on the metric's type of core. */
static struct event *lookup_on(const char *core_type, const char *name, struct error *err)
{
	char stem[MAX_EVENT_NAME + 1], whole[2 * MAX_EVENT_NAME];
	const int cores = *core_type ? pmus_count_cores(err) : 0;

	if (cores < 0)
		return NULL;
	/* With its E-cores fused off, such a CPU may have a plain `cpu` PMU. */
	if (cores == 1 && skip_prefix(name, core_type)) {
		snprintf(whole, sizeof(whole), "cpu%s", name + strlen(core_type));
		return names_lookup(whole, err);
	}
	struct event *event = names_lookup(name, err);
	if (!event || cores < 2 || strchr(name, '/') || pmu_is_core(event->parts[0].pmu, err) <= 0)
		return event;
	event_unref(event);
	const char *modifiers = modifiers_split(name, stem);
	snprintf(whole, sizeof(whole), "%s/%s/%s", core_type, stem, modifiers);
	return names_lookup(whole, err);
}

/* An event that a slot has is not asked of the card again, which may be hung or gone. */
static struct event *lookup_on_device(const struct metric_scope *scope, const struct caller *author,
				      const char *name, struct error *err)
{
	struct source *source = scope->source;

	for (size_t i = 0; source->ops->spells && i < MAX_SLOTS; i++)
		if (scope->slots[i] && source->ops->spells(source, name, scope->slots[i]->event))
			return event_ref(scope->slots[i]->event);
	return source->ops->resolve(source, name, author, err);
}

struct event *operand_resolve(const struct metric_scope *scope, struct definition definition,
			      const struct caller *author, const char *name, struct error *err)
{
	if (fnmatch("*[:/]R", name, 0) == 0) {
		error_set(err, EOPNOTSUPP, "%.100s is a sampled retire latency, and not a count",
			  name);
		return NULL;
	}
	/* A probe's path is in its writer's namespaces, which a later compilation cannot reach. */
	if (fnmatch("@([uk]?(ret)probe|mem):*", name, FNM_EXTMATCH | FNM_CASEFOLD) == 0) {
		error_set(err, EINVAL,
			  "%.100s is a probe; set it in a slot, and use that slot's name", name);
		return NULL;
	}
	if (definition.origin == ORIGIN_USER)
		return scope->target->kind == TARGET_DEVICE
			       ? lookup_on_device(scope, author, name, err)
			       : names_lookup(name, err);
	struct event *event = definition.origin == ORIGIN_BUILTIN
				      ? builtin_lookup(name, err)
				      : lookup_on(definition_core_type(definition), name, err);
	if (!event && !is_shortage(err->code))
		error_set(err, EOPNOTSUPP, "it needs %.200s, which this machine cannot count",
			  name);
	return event;
}

static int describe_core_types(const struct event *event, unsigned *traits, struct error *err)
{
	const int cores = event->flags & EVENT_HARDWARE ? pmus_count_cores(err) : 0;
	const int is_core = cores > 1 ? pmu_is_core(event->parts[0].pmu, err) : 0;

	if (is_core > 0)
		*traits |= event->part_count < (size_t)cores ? TRAIT_ONE_TYPE : TRAIT_ALL_TYPES;
	return cores < 0 || is_core < 0 ? -1 : 0;
}

int operand_check(const struct metric_scope *scope, const struct event *event, unsigned *traits,
		  struct error *err)
{
	const enum target_kind kind = scope->target ? scope->target->kind : TARGET_NONE;

	*traits = 0;
	if (kind == TARGET_DEVICE)
		return 0;
	if (!scope->find_count && event->flags & EVENT_PACKAGE &&
	    (kind == TARGET_PROCESS || kind == TARGET_CGROUP))
		return fail(
			err, EINVAL,
			"%.100s counts for a whole package or core, not for a process or cgroup; "
			"use cpus",
			event->name);
	*traits = (event->flags & EVENT_PACKAGE ? TRAIT_PACKAGE : TRAIT_THREAD) |
		  (event->flags & EVENT_ROOT_ONLY ? TRAIT_ROOT_ONLY : 0) |
		  (skip_prefix(event->parts[0].pmu, "cstate_") ? TRAIT_CSTATE : 0);
	if (!scope->core_type && describe_core_types(event, traits, err) < 0)
		return -1;
	return scope->find_count ? 0 : trial_open_if_real(event, err);
}

static bool has_all(unsigned traits, unsigned wanted)
{
	return (traits & wanted) == wanted;
}

int operands_check_mix(const struct metric_scope *scope, struct definition definition,
		       unsigned traits, struct error *err)
{
	const struct target *target = scope->target;
	struct cpuset present;

	if (definition.origin == ORIGIN_USER)
		return 0;
	if (definition.origin == ORIGIN_BUILTIN &&
	    has_all(traits, TRAIT_ONE_TYPE | TRAIT_ALL_TYPES))
		return fail(err, EOPNOTSUPP, "only one type of core has all of its events");
	if (!target || target->kind == TARGET_NONE)
		return 0;
	if (definition.origin == ORIGIN_BUILTIN && target->kind == TARGET_CPUS &&
	    CONTAINER_OF(definition.metric, const struct builtin, metric)->flags & BUILTIN_TASKS)
		return fail(err, EINVAL,
			    "a CPU's clock includes its idle time; target a process or cgroup");
	if (has_all(traits, TRAIT_CSTATE | TRAIT_THREAD))
		return cpuset_count(&target->cpus) == 1
			       ? 0
			       : fail(err, EINVAL,
				      "it would divide one core's or package's time by that of "
				      "every CPU; target one CPU");
	if (!(traits & TRAIT_CPU_COUNT) && !has_all(traits, TRAIT_PACKAGE | TRAIT_THREAD))
		return 0;
	if (cpuset_present(&present, err) < 0)
		return -1;
	if (target->kind == TARGET_CPUS && cpuset_count(&target->cpus) == cpuset_count(&present))
		return 0;
	return fail(err, EINVAL,
		    "it would mix this target's counts with the whole machine's; use cpus all");
}

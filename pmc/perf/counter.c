#include "pmc/perf/counter.h"

#include "pmc/base/array.h"
#include "pmc/cgroup.h"
#include "pmc/event/names.h"
#include "pmc/event/preset.h"
#include "pmc/perf/attach.h"
#include "pmc/perf/refusal.h"
#include "pmc/sample/recorder.h"

#include <stdio.h>
#include <stdlib.h>

struct perf_counter {
	struct counter counter;
	struct recipe recipe;
	struct target *target;
	struct places places;
	bool started;
	bool starved; /* it has missed events since it last started */
};

static struct perf_counter *perf_of(struct counter *counter)
{
	return CONTAINER_OF(counter, struct perf_counter, counter);
}

static bool needs_own_counter(const struct perf_counter *perf)
{
	return perf->recipe.event->flags & EVENT_HARDWARE && !perf->recipe.multiplexed;
}

static bool read_all_places(struct perf_counter *perf)
{
	bool whole = true;

	for (size_t i = 0; i < perf->places.count; i++)
		whole &= place_read(&perf->places.list[i]);
	return whole;
}

static void perf_stop(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);

	if (!perf->started)
		return;
	for (size_t i = 0; i < perf->places.count; i++)
		place_stop(&perf->places.list[i]);
	if (perf->recipe.sampler)
		sampler_stop(perf->recipe.sampler);
	perf->started = false;
	if (!perf->recipe.multiplexed)
		return;
	read_all_places(perf);
	for (size_t i = 0; i < perf->places.count; i++)
		estimate_end_span(&perf->places.list[i].estimate);
}

static int perf_start(struct counter *counter, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);

	perf_stop(counter);
	if (target_has_cpus(perf->target) && perf->starved &&
	    attach_cpus(&perf->places, &perf->recipe, perf->target, NO_CPU, false, err) < 0)
		return -1;
	if (perf->recipe.sampler)
		sampler_start(perf->recipe.sampler);
	for (size_t i = 0; i < perf->places.count; i++)
		place_start(&perf->places.list[i]);
	perf->started = true;
	if (needs_own_counter(perf) && !read_all_places(perf)) {
		perf_stop(counter);
		return refuse_busy(perf->recipe.event, err);
	}
	perf->starved = false;
	return 0;
}

static void add_place(const struct perf_counter *perf, const struct place *place,
		      struct reading *reading)
{
	if (perf->recipe.event->flags & EVENT_GAUGE) {
		reading->count += place->totals.value - place->closed.value;
	} else if (perf->recipe.multiplexed) {
		reading->count += place->estimate.count;
		reading->enabled_ns += place->totals.enabled_ns;
		reading->running_ns += place->totals.running_ns;
	} else {
		reading->count += place->totals.value;
		reading->enabled_ns += place->totals.running_ns;
		reading->running_ns += place->totals.running_ns;
	}
}

static int perf_read(struct counter *counter, int cpu, struct reading *reading, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);
	bool found = false, open = perf->target->kind == TARGET_NONE, stale = false;

	(void)err;
	*reading = (struct reading){ .state = STATE_ON };
	for (size_t i = 0; i < perf->places.count; i++) {
		struct place *place = &perf->places.list[i];

		if (cpu != ALL_CPUS && place->cpu != cpu)
			continue;
		found = true;
		open |= place->cell_count > 0;
		if (!place_read(place) && perf->started)
			perf->starved = true;
		stale |= perf->recipe.multiplexed && estimate_is_stale(&place->estimate);
		add_place(perf, place, reading);
	}
	if (perf->starved || stale)
		reading->state = STATE_STARVED;
	else if (!open)
		reading->state = STATE_OFFLINE;
	return cpu != ALL_CPUS && !found;
}

static void perf_refresh(struct counter *counter, int lost_cpu)
{
	struct perf_counter *perf = perf_of(counter);
	struct error ignored;

	/* To attach takes a descriptor, and a lack of one must not starve a sound counter. */
	if (lost_cpu == SAME_CPUS && perf->places.cgroup == cgroup_id(perf->target))
		return;
	if (perf->recipe.sampler)
		sampler_refresh(perf->recipe.sampler, lost_cpu);
	if (target_has_cpus(perf->target) && attach_cpus(&perf->places, &perf->recipe, perf->target,
							 lost_cpu, perf->started, &ignored) < 0)
		perf->starved = true;
}

static void perf_close(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);

	places_free(&perf->places, &perf->recipe);
	if (perf->recipe.sampler)
		sampler_destroy(perf->recipe.sampler);
	free(perf->recipe.filter);
	event_unref(perf->recipe.event);
	target_unref(perf->target);
	free(perf);
}

static const struct counter_ops perf_counter_ops = {
	.start = perf_start,
	.stop = perf_stop,
	.read = perf_read,
	.refresh = perf_refresh,
	.close = perf_close,
};

static int join_filters(struct recipe *recipe, const char *slot_filter, struct error *err)
{
	const char *own = recipe->event->filter;
	struct text filter = { 0 };

	if (own && slot_filter)
		text_printf(&filter, "(%s) && (%s)", own, slot_filter);
	else if (own || slot_filter)
		text_add(&filter, own ? own : slot_filter);
	recipe->filter = filter.data;
	return filter.failed ? fail_memory(err) : 0;
}

static int attach(struct perf_counter *perf, const struct counter_spec *spec, struct error *err)
{
	const enum target_kind kind = spec->target->kind;
	struct recipe *recipe = &perf->recipe;

	if (recipe->event->flags & EVENT_PACKAGE &&
	    (kind == TARGET_PROCESS || kind == TARGET_CGROUP))
		return fail(err, EINVAL,
			    "%s counts for a whole package, not for a process or cgroup; use all/",
			    recipe->event->name);
	if (join_filters(recipe, spec->config->filter, err) < 0)
		return -1;
	if (spec->recorder && kind != TARGET_NONE && !(recipe->sampler = sampler_create(spec, err)))
		return -1;
	if (kind == TARGET_PROCESS && attach_tasks(&perf->places, recipe, spec, err) < 0)
		return -1;
	if (target_has_cpus(perf->target) &&
	    attach_cpus(&perf->places, recipe, spec->target, NO_CPU, false, err) < 0)
		return -1;
	return perf->places.count > 0 ? 0 : attach_probe(recipe, spec->target, err);
}

static struct counter *perf_open_counter(struct source *source, const struct counter_spec *spec,
					 struct error *err)
{
	const struct slot_config *config = spec->config;
	struct perf_counter *perf = allocate(sizeof(*perf), err);

	(void)source;
	if (!perf)
		return NULL;
	perf->counter.ops = &perf_counter_ops;
	perf->target = target_ref(spec->target);
	perf->recipe = (struct recipe){
		.event = event_ref(config->event),
		.excluded_levels = config->excluded_levels,
		.multiplexed = config->shared && config->event->flags & EVENT_HARDWARE,
		.groups = spec->groups,
	};
	if (attach(perf, spec, err) < 0) {
		perf_close(&perf->counter);
		return NULL;
	}
	for (size_t i = 0; i < perf->places.count; i++)
		perf->counter.descriptors +=
			(unsigned)perf->places.list[i].cell_count + perf->places.list[i].has_clock;
	/* A cgroup that is yet to come will need its share. */
	if (perf->places.count == 0 && target_has_cpus(perf->target))
		perf->counter.descriptors = cpuset_count(&spec->target->cpus);
	if (perf->recipe.sampler)
		perf->counter.descriptors += sampler_descriptors(perf->recipe.sampler);
	return &perf->counter;
}

static struct event *perf_resolve(struct source *source, const char *name,
				  const struct caller *caller, struct error *err)
{
	(void)source;
	return names_resolve(name, caller, err);
}

static int perf_list(struct source *source, event_visitor *visit, void *context, struct error *err)
{
	(void)source;
	return names_list(visit, context, err);
}

static int perf_preset(struct source *source, const char *name, struct preset *preset,
		       struct error *err)
{
	(void)source;
	return preset_find(name, preset, err);
}

static const struct source_ops perf_source_ops = {
	.resolve = perf_resolve,
	.list = perf_list,
	.preset = perf_preset,
	.open = perf_open_counter,
};

struct source perf_source = { &perf_source_ops };

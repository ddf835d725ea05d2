#include "pmc/perf/counter.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/quota.h"
#include "pmc/names/names.h"
#include "pmc/names/preset.h"
#include "pmc/perf/attach.h"
#include "pmc/perf/closer.h"
#include "pmc/perf/refusal.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/cgroup_usage.h"
#include "pmc/target/descendants.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

struct perf_counter {
	struct counter counter;
	struct recipe recipe;
	struct target *target;
	struct places places;
	int probe; /* see attach_probe, or -1 */
	bool started;
	bool stopped;	      /* since it last settled */
	bool starved;	      /* it has missed events since it last started */
	int shortage;	      /* the errno that has kept it from following its target, or 0 */
	uint64_t followed_ns; /* when it was started, or last followed its target or first failed to
			       */

	struct descendants *descendants;
	uint64_t attached_ns;
	struct doubts doubts;
	uint64_t doubted_ns;	     /* up to when `doubts` has been worked out */
	uint64_t doubted_running_ns; /* and the places' running time then */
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

static void perf_prepare(struct counter *counter)
{
	const struct perf_counter *perf = perf_of(counter);

	if (perf->recipe.sampler)
		sampler_start(perf->recipe.sampler);
}

/* The kernel stops a throttled event, but not its time_running. */
static void doubt_throttling(struct perf_counter *perf, uint64_t now_ns)
{
	uint64_t running_ns = 0, throttled_ns;

	for (size_t i = 0; i < perf->places.count; i++)
		running_ns += perf->places.list[i].totals.running_ns;
	const uint64_t ran_ns = running_ns - perf->doubted_running_ns;
	perf->doubted_running_ns = running_ns;
	if (!sampler_take_throttling(perf->recipe.sampler, &throttled_ns))
		return;
	perf->doubts.reasons |= DOUBT_THROTTLED;
	if (ran_ns > 0)
		perf->doubts.unobserved_ns +=
			(uint64_t)((double)MIN(throttled_ns, ran_ns) / (double)ran_ns *
				   (double)(now_ns - perf->doubted_ns));
}

/* For the time since `doubted_ns`, throughout which the counter has been started. */
static void update_doubts(struct perf_counter *perf)
{
	const uint64_t now_ns = clock_now_ns();

	if (perf->counter.misses_tasks ||
	    descendants_escaped(perf->descendants, perf->attached_ns, perf->doubted_ns))
		perf->doubts.reasons |= DOUBT_MISSED;
	if (perf->recipe.sampler && !perf->counter.is_clock)
		doubt_throttling(perf, now_ns);
	perf->doubted_ns = now_ns;
}

static void doubt_shortage(struct perf_counter *perf)
{
	perf->doubts.reasons |= DOUBT_GAP;
	perf->doubts.unobserved_ns += clock_now_ns() - perf->followed_ns;
}

static struct doubts perf_take_doubts(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);

	if (perf->started)
		update_doubts(perf);
	const struct doubts doubts = perf->doubts;
	perf->doubts = (struct doubts){ 0 };
	return doubts;
}

static void perf_stop(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);

	if (!perf->started)
		return;
	for (size_t i = 0; i < perf->places.count; i++)
		place_stop(&perf->places.list[i]);
	perf->started = false;
	perf->stopped = true;
}

static int perf_start(struct counter *counter, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);

	(void)err;
	for (size_t i = 0; i < perf->places.count; i++)
		place_start(&perf->places.list[i]);
	if (!perf->stopped)
		perf->doubted_ns = perf->followed_ns = clock_now_ns();
	perf->started = true;
	perf->starved = false;
	return 0;
}

static void settle_stop(struct perf_counter *perf)
{
	if (perf->recipe.multiplexed || perf->recipe.sampler)
		read_all_places(perf);
	for (size_t i = 0; perf->recipe.multiplexed && i < perf->places.count; i++)
		estimate_end_span(&perf->places.list[i].estimate);
	update_doubts(perf);
	if (perf->shortage && !perf->started)
		doubt_shortage(perf);
	perf->stopped = false;
}

static int perf_settle(struct counter *counter, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);

	if (perf->stopped)
		settle_stop(perf);
	if (!perf->started && perf->recipe.sampler)
		sampler_stop(perf->recipe.sampler);
	if (!perf->started || !needs_own_counter(perf))
		return 0;
	counter->started_idle = true;
	for (size_t i = 0; i < perf->places.count; i++) {
		struct place *place = &perf->places.list[i];

		place_note_start(place);
		counter->started_idle &= place->has_clock && place->clock_at_start_ns == 0;
	}
	return read_all_places(perf) ? 0 : refuse_busy(perf->recipe.event, err);
}

static void perf_keep_samples(struct counter *counter, uint64_t from_ns, uint64_t until_ns)
{
	const struct perf_counter *perf = perf_of(counter);

	if (perf->recipe.sampler)
		sampler_keep(perf->recipe.sampler, from_ns, until_ns);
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
		/* A clock that samples stands still while it is throttled, but its time_running
		 * does not. */
		reading->count += perf->counter.is_clock && perf->recipe.sampler
					  ? place->totals.running_ns
					  : place->totals.value;
		reading->enabled_ns += place->totals.running_ns;
		reading->running_ns += place->totals.running_ns;
	}
}

static int perf_read(struct counter *counter, int cpu, struct reading *reading, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);
	bool found = false, open = perf->target->kind == TARGET_NONE, stale = false;

	*reading = (struct reading){ .state = STATE_ON };
	if (perf->shortage && perf->started && cpu == ALL_CPUS)
		return fail_shortage(err, perf->shortage);
	for (struct place *place = NULL; (place = places_next(&perf->places, cpu, place));) {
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

static void release_probe(struct perf_counter *perf)
{
	if (perf->probe >= 0)
		closer_close(perf->probe, perf->recipe.event, perf->recipe.payer);
	perf->probe = -1;
}

/* Places have been opened while the counter ran, and their CPU or cgroup may have run first. */
static void doubt_new_places(struct perf_counter *perf, bool reopened, bool new_cgroup)
{
	uint64_t used_ns = 0;

	if (perf->target->kind == TARGET_CGROUP &&
	    cgroup_is_unused(perf->target, perf->places.cgroup, &used_ns))
		return;
	if (perf->shortage) {
		doubt_shortage(perf);
	} else if (new_cgroup) {
		perf->doubts.reasons |= DOUBT_LATE;
		perf->doubts.unobserved_ns += MIN(used_ns, clock_now_ns() - perf->followed_ns);
	} else {
		perf->doubts.reasons |= reopened ? DOUBT_GAP : DOUBT_LATE;
	}
}

static int perf_refresh(struct counter *counter, int lost_cpu, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);
	const uint64_t opens = perf->places.opens, cgroup = perf->places.cgroup;

	/* To attach takes a descriptor, and a lack of one must not hide a sound count. */
	if (!target_has_cpus(perf->target) ||
	    (lost_cpu == SAME_CPUS && cgroup == cgroup_id(perf->target)))
		return 0;
	int result = attach_cpus(&perf->places, &perf->recipe, perf->target, lost_cpu,
				 perf->started, err);
	if (perf->started && perf->places.opens != opens)
		doubt_new_places(perf, lost_cpu == ALL_CPUS, perf->places.cgroup != cgroup);
	if (perf->places.opens > 0)
		release_probe(perf);
	if (!perf->shortage || perf->places.opens != opens)
		perf->followed_ns = clock_now_ns();
	perf->shortage = result < 0 && is_shortage(err->code) ? err->code : 0;
	perf->starved |= result < 0 && !perf->shortage;
	if (perf->recipe.sampler && sampler_refresh(perf->recipe.sampler, lost_cpu,
						    result < 0 ? &(struct error){ 0 } : err) < 0)
		result = -1;
	return result;
}

static void perf_close(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);

	places_free(&perf->places, &perf->recipe);
	release_probe(perf);
	descendants_unref(perf->descendants);
	if (perf->recipe.sampler)
		sampler_destroy(perf->recipe.sampler);
	free(perf->recipe.filter);
	event_unref(perf->recipe.event);
	target_unref(perf->target);
	free(perf);
}

static const struct counter_ops perf_counter_ops = {
	.prepare = perf_prepare,
	.start = perf_start,
	.stop = perf_stop,
	.settle = perf_settle,
	.keep_samples = perf_keep_samples,
	.read = perf_read,
	.take_doubts = perf_take_doubts,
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

/* The kernel judges an instruction only in a process that maps it, as the daemon does. */
static int check_uprobes(struct perf_counter *perf, struct error *err)
{
	const struct event *event = perf->recipe.event;
	const bool is_uprobe = event->flags & EVENT_PROBE && event->flags & EVENT_TRACEPOINT;

	for (size_t i = 0; is_uprobe && i < event->part_count; i++) {
		if (attach_probe(&perf->recipe, perf->target, i, &perf->probe, err) < 0)
			return -1;
		release_probe(perf);
	}
	return 0;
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
	if (kind == TARGET_PROCESS &&
	    (attach_tasks(&perf->places, recipe, spec, err) < 0 || check_uprobes(perf, err) < 0))
		return -1;
	if (target_has_cpus(perf->target) &&
	    attach_cpus(&perf->places, recipe, spec->target, NO_CPU, false, err) < 0)
		return -1;
	return perf->places.count > 0 ? 0
				      : attach_probe(recipe, spec->target, 0, &perf->probe, err);
}

static bool is_clock(const struct event *event)
{
	const struct perf_event_attr *attr = &event->parts[0].attr;

	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

static struct counter *perf_open_counter(struct source *source, const struct counter_spec *spec,
					 struct error *err)
{
	const struct slot_config *config = spec->config;
	struct perf_counter *perf = allocate(sizeof(*perf), err);

	(void)source;
	if (!perf)
		return NULL;
	perf->counter = (struct counter){ &perf_counter_ops,
					  .is_plentiful = !(config->event->flags & EVENT_HARDWARE),
					  .is_clock = is_clock(config->event) };
	perf->places.first_on_cpu = PAIRMAP_OF(size_t);
	perf->probe = -1;
	perf->descendants = descendants_ref(spec->descendants);
	perf->attached_ns = clock_now_ns();
	perf->target = target_ref(spec->target);
	perf->recipe = (struct recipe){
		.event = event_ref(config->event),
		.excluded_levels = config->excluded_levels,
		.multiplexed = config->shared && config->event->flags & EVENT_HARDWARE,
		.payer = payer(spec->caller),
		.groups = spec->groups,
	};
	if (attach(perf, spec, err) < 0) {
		perf_close(&perf->counter);
		return NULL;
	}
	perf->counter.misses_tasks = perf->places.misses_tasks;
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

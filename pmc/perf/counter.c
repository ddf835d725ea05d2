/* The counter_ops of perf_event, and the doubts that only they can see. */

#include "pmc/perf/counter.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/quota.h"
#include "pmc/base/syscall.h"
#include "pmc/names/names.h"
#include "pmc/names/preset.h"
#include "pmc/perf/attach.h"
#include "pmc/perf/closer.h"
#include "pmc/perf/refusal.h"
#include "pmc/perf/split.h"
#include "pmc/sample/handover.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/descendants.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Enough for a 48-bit counter at 4e11 events a second. */
#define POLL_NS (300 * NS_PER_S)
/* About the most that a core counts of any event. */
#define MAX_EVENTS_PER_S 10000000000U

struct perf_counter {
	struct counter counter;
	struct fd_config fd_config;
	struct target *target;
	struct subcounters subcounters;
	int trial_fd; /* from attach_trial, or -1 */
	bool started;
	bool stopped;	      /* since the last `complete` */
	bool starved;	      /* lost its PMU counter since the last start */
	int shortage;	      /* the errno of a failed refresh, or 0 */
	uint64_t followed_ns; /* the last start or refresh, or the first failed refresh */
	uint64_t polled_ns;
	struct descendants *descendants;
	uint64_t attached_ns;
	struct doubts doubts;
	uint64_t doubted_ns;	     /* `doubts` covers the time up to this */
	uint64_t doubted_running_ns; /* the sum of time_running at that time */
};

static struct perf_counter *perf_of(struct counter *counter)
{
	return CONTAINER_OF(counter, struct perf_counter, counter);
}

/* Returns one that has lost its counter, or NULL. */
static const struct subcounter *read_all_subcounters(struct subcounters *subcounters)
{
	const struct subcounter *starved = NULL;

	for (size_t i = 0; i < subcounters->count; i++)
		if (!subcounter_read(&subcounters->list[i]))
			starved = &subcounters->list[i];
	return starved;
}

static void perf_prepare(struct counter *counter)
{
	const struct perf_counter *perf = perf_of(counter);

	if (!perf->fd_config.sampler)
		return;
	if (perf->fd_config.on_exec && !perf->started)
		sampler_keep(perf->fd_config.sampler, clock_now_ns(), NEVER);
	sampler_start(perf->fd_config.sampler);
}

static bool is_backed_up(struct perf_counter *perf)
{
	bool whole = perf->fd_config.has_backup;

	for (size_t i = 0; whole && i < perf->subcounters.count; i++)
		whole = subcounter_read(&perf->subcounters.list[i]) &&
			!perf->subcounters.list[i].lacks_backup;
	return whole;
}

/* A throttled event stops counting, but its time_running advances, so scale the loss from that. */
static void doubt_throttling(struct perf_counter *perf, uint64_t now_ns)
{
	uint64_t running_ns = 0, throttled_ns;

	for (size_t i = 0; i < perf->subcounters.count; i++)
		running_ns += perf->subcounters.list[i].totals.running_ns;
	const uint64_t ran_ns = running_ns - perf->doubted_running_ns;
	perf->doubted_running_ns = running_ns;
	if (!sampler_take_throttling(perf->fd_config.sampler, &throttled_ns) || is_backed_up(perf))
		return;
	perf->doubts.reasons |= DOUBT_THROTTLED;
	if (ran_ns > 0)
		perf->doubts.unobserved_ns +=
			(uint64_t)((double)MIN(throttled_ns, ran_ns) / (double)ran_ns *
				   (double)(now_ns - perf->doubted_ns));
}

/* Covers the time since `doubted_ns`. The counter must have been started for all of it. */
static void update_doubts(struct perf_counter *perf)
{
	const uint64_t now_ns = clock_now_ns();

	if (perf->counter.misses_tasks ||
	    descendants_escaped(perf->descendants, perf->attached_ns, perf->doubted_ns) ||
	    (subcounter_fears_nested_forks(perf->fd_config.event) &&
	     descendants_nested(perf->descendants, perf->attached_ns, perf->doubted_ns)))
		perf->doubts.reasons |= DOUBT_MISSED;
	if (perf->counter.misses_cpus && !target_has_cpus(perf->target))
		perf->doubts.reasons |= DOUBT_LATE;
	if (perf->fd_config.sampler && !perf->counter.is_clock)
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
	for (size_t i = 0; i < perf->subcounters.count; i++)
		subcounter_stop(&perf->subcounters.list[i]);
	perf->started = false;
	perf->stopped = true;
}

static bool awaits_exec(const struct perf_counter *perf, const struct subcounter *subcounter)
{
	const uint64_t since_ns = perf->counter.onexec_ns;

	return perf->counter.awaits_exec &&
	       !(since_ns && descendants_has_execed(perf->descendants, subcounter->pid, since_ns));
}

static int perf_start(struct counter *counter, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);

	(void)err;
	for (size_t i = 0; i < perf->subcounters.count; i++)
		subcounter_start(&perf->subcounters.list[i],
				 awaits_exec(perf, &perf->subcounters.list[i]));
	counter->awaits_exec = false;
	if (!perf->stopped)
		perf->doubted_ns = perf->followed_ns = clock_now_ns();
	perf->started = true;
	perf->starved = counter->misses_cpus && target_has_cpus(perf->target);
	return 0;
}

static void complete_stop(struct perf_counter *perf)
{
	const struct fd_config *config = &perf->fd_config;

	/* This is also the read that freezes a descriptor. */
	if (config->multiplexed || config->sampler || config->on_exec ||
	    config->event->flags & (EVENT_PACKAGE | EVENT_NEEDS_LEADER))
		read_all_subcounters(&perf->subcounters);
	for (size_t i = 0; perf->fd_config.multiplexed && i < perf->subcounters.count; i++)
		estimate_end_span(&perf->subcounters.list[i].estimate);
	update_doubts(perf);
	if (perf->shortage && !perf->started)
		doubt_shortage(perf);
	perf->stopped = false;
}

static int perf_complete(struct counter *counter, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);

	if (perf->stopped)
		complete_stop(perf);
	if (!perf->started && perf->fd_config.sampler) {
		sampler_stop(perf->fd_config.sampler);
		/* enable_on_exec would restart the events at a later exec. */
		if (perf->fd_config.on_exec)
			sampler_keep(perf->fd_config.sampler, NEVER, NEVER);
	}
	if (!perf->started || counter->is_software)
		return 0;
	counter->started_idle = true;
	for (size_t i = 0; i < perf->subcounters.count; i++) {
		struct subcounter *subcounter = &perf->subcounters.list[i];

		subcounter_mark_start(subcounter);
		counter->started_idle &= subcounter->cpu < 0 && subcounter->clock_at_start_ns == 0;
	}
	const struct event *event = perf->fd_config.event;
	const struct subcounter *starved =
		perf->fd_config.multiplexed ? NULL : read_all_subcounters(&perf->subcounters);
	if (!starved)
		return 0;
	return refuse_busy(event, starved->part ? starved->part : event->parts, starved->cpu, err);
}

static void perf_keep_samples(struct counter *counter, uint64_t from_ns, uint64_t until_ns)
{
	const struct perf_counter *perf = perf_of(counter);

	if (perf->fd_config.sampler)
		sampler_keep(perf->fd_config.sampler, from_ns, until_ns);
}

static void add_subcounter(const struct perf_counter *perf, const struct subcounter *subcounter,
			   struct reading *reading)
{
	if (perf->fd_config.event->flags & EVENT_GAUGE) {
		reading->count += subcounter->totals.value - subcounter->closed.value;
	} else if (perf->fd_config.multiplexed) {
		reading->count += subcounter->estimate.count;
		reading->enabled_ns += subcounter->totals.enabled_ns;
		reading->running_ns += subcounter->totals.running_ns;
	} else {
		/* A sampling clock event stops while throttled, but its time_running does not. */
		reading->count += perf->counter.is_clock && perf->fd_config.sampler
					  ? subcounter->totals.running_ns
					  : subcounter->totals.value;
		reading->enabled_ns += subcounter->totals.running_ns + subcounter->missed_ns;
		reading->running_ns += subcounter->totals.running_ns;
	}
}

static int perf_read(struct counter *counter, int cpu, struct reading *reading, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);
	bool found = false, open = perf->target->kind == TARGET_NONE, stale = false;

	*reading = (struct reading){ .state = STATE_ON };
	if (perf->shortage && perf->started && cpu == ALL_CPUS)
		return fail_shortage(err, perf->shortage);
	for (struct subcounter *subcounter = NULL;
	     (subcounter = subcounters_next(&perf->subcounters, cpu, subcounter));) {
		found = true;
		open |= subcounter->fd_count > 0 || subcounter->cpu < 0;
		if (!subcounter_read(subcounter) && perf->started && !perf->fd_config.multiplexed)
			perf->starved = true;
		for (size_t i = 0; i < subcounter->fd_count; i++)
			counter->has_run |= subcounter->fds[i].totals.enabled_ns > 0;
		stale |= perf->fd_config.multiplexed && estimate_is_stale(&subcounter->estimate);
		add_subcounter(perf, subcounter, reading);
	}
	if (perf->starved || stale)
		reading->state = STATE_STARVED;
	else if (!open)
		reading->state = STATE_OFFLINE;
	return cpu != ALL_CPUS && !found;
}

int perf_counter_fd(struct counter *counter, int cpu, size_t part)
{
	const struct perf_counter *perf = perf_of(counter);

	for (const struct subcounter *subcounter = NULL;
	     (subcounter = subcounters_next(&perf->subcounters, cpu, subcounter));)
		if (subcounter->part == &perf->fd_config.event->parts[part] && subcounter->fd_count)
			return subcounter->fds[0].fd;
	return -1;
}

struct sampler *perf_counter_sampler(struct counter *counter)
{
	return perf_of(counter)->fd_config.sampler;
}

static void close_trial(struct perf_counter *perf)
{
	if (perf->trial_fd >= 0)
		closer_close(perf->trial_fd, perf->fd_config.event, perf->fd_config.payer);
	perf->trial_fd = -1;
}

/* Subcounters were added to a running counter, after their CPU or cgroup may have run. */
static void doubt_new_subcounters(struct perf_counter *perf, bool reopened, bool new_cgroup)
{
	uint64_t used_ns = 0;

	if (perf->target->kind == TARGET_CGROUP &&
	    cgroup_is_unused(perf->target, perf->subcounters.cgroup, &used_ns))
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

static int refresh_tasks(struct perf_counter *perf, struct error *err)
{
	if (perf->counter.is_software)
		return 0;
	if (perf->started)
		update_doubts(perf);
	const int result =
		attach_check_cores(&perf->subcounters, &perf->fd_config, perf->target, err);
	if (result < 0)
		return -1;
	perf->counter.misses_cpus = result;
	return 0;
}

static int perf_refresh(struct counter *counter, int lost_cpu, struct error *err)
{
	struct perf_counter *perf = perf_of(counter);
	const uint64_t opens = perf->subcounters.opens, cgroup = perf->subcounters.cgroup;

	if (perf->target->kind == TARGET_PROCESS)
		return refresh_tasks(perf, err);
	/*
	 * Attaching needs a descriptor, so skip it when nothing changed: EMFILE would hide the
	 * count.
	 */
	if (!target_has_cpus(perf->target) ||
	    (lost_cpu == SAME_CPUS && cgroup == cgroup_id(perf->target)))
		return 0;
	int result = attach_cpus(&perf->subcounters, &perf->fd_config, perf->target, lost_cpu,
				 perf->started, err);
	if (perf->started && perf->subcounters.opens != opens)
		doubt_new_subcounters(perf, lost_cpu == ALL_CPUS,
				      perf->subcounters.cgroup != cgroup);
	if (perf->subcounters.opens > 0)
		close_trial(perf);
	if (!perf->shortage || perf->subcounters.opens != opens)
		perf->followed_ns = clock_now_ns();
	perf->shortage = result < 0 && is_shortage(err->code) ? err->code : 0;
	perf->starved |= counter->misses_cpus = result < 0 && !perf->shortage;
	counter->is_plain &= !perf->starved;
	if (perf->fd_config.sampler && sampler_refresh(perf->fd_config.sampler, lost_cpu,
						       result < 0 ? &(struct error){ 0 } : err) < 0)
		result = -1;
	return result;
}

/*
 * Before Linux 6.16, nothing but a read updates AMD's uncore events, which go wrong 2^47 counts
 * after the last. A UMC counter also saturates at 2^48, and only a new event clears it.
 */
static uint64_t perf_poll(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);
	const struct event *event = perf->fd_config.event;
	const uint64_t now_ns = clock_now_ns();
	bool is_half_full = false;

	if (!(event->flags & EVENT_PACKAGE) || !skip_prefix(event->parts[0].pmu, "amd_") ||
	    !kernel_is_before("6.16"))
		return NEVER;
	if (now_ns < perf->polled_ns + POLL_NS)
		return perf->polled_ns + POLL_NS;
	perf->polled_ns = now_ns;
	read_all_subcounters(&perf->subcounters);
	for (size_t i = 0; i < perf->subcounters.count; i++) {
		const struct subcounter *subcounter = &perf->subcounters.list[i];

		is_half_full |=
			subcounter->fd_count > 0 &&
			(subcounter->fds->totals.value + subcounter->fds->skipped.value) >> 47;
	}
	if (perf->shortage || (is_half_full && skip_prefix(event->parts[0].pmu, "amd_umc")))
		perf_refresh(counter, ALL_CPUS, &(struct error){ 0 });
	return now_ns + POLL_NS;
}

static void perf_force(struct counter *counter, bool on)
{
	struct perf_counter *perf = perf_of(counter);

	for (size_t i = 0; i < perf->subcounters.count; i++)
		for (size_t j = 0; j < perf->subcounters.list[i].fd_count; j++)
			perf_fd_force(&perf->subcounters.list[i].fds[j], on);
	perf->started = on;
	update_doubts(perf);
}

static bool is_plain(const struct perf_counter *perf)
{
	const struct fd_config *config = &perf->fd_config;

	return perf->counter.is_software && !perf->starved && !config->sampler &&
	       !config->on_exec && !(config->event->flags & EVENT_PACKAGE);
}

static void perf_close(struct counter *counter)
{
	struct perf_counter *perf = perf_of(counter);

	subcounters_free(&perf->subcounters, &perf->fd_config);
	close_trial(perf);
	descendants_unref(perf->descendants);
	if (perf->fd_config.sampler)
		sampler_destroy(perf->fd_config.sampler);
	free(perf->fd_config.filter);
	event_unref(perf->fd_config.event);
	target_unref(perf->target);
	free(perf);
}

static const struct counter_ops perf_counter_ops = {
	.prepare = perf_prepare,
	.start = perf_start,
	.stop = perf_stop,
	.complete = perf_complete,
	.keep_samples = perf_keep_samples,
	.read = perf_read,
	.take_doubts = perf_take_doubts,
	.refresh = perf_refresh,
	.poll = perf_poll,
	.force = perf_force,
	.close = perf_close,
};

static int join_filters(struct fd_config *fd_config, const char *slot_filter, struct error *err)
{
	const char *own = fd_config->event->filter;
	struct text filter = { 0 };

	if (own && slot_filter)
		text_printf(&filter, "(%s) && (%s)", own, slot_filter);
	else if (own || slot_filter)
		text_add(&filter, own ? own : slot_filter);
	fd_config->filter = filter.data;
	return filter.failed ? fail_memory(err) : 0;
}

/* The kernel checks a uprobe's instruction only in a process that maps it, as the daemon does. */
static int check_uprobes(struct perf_counter *perf, struct error *err)
{
	const struct event *event = perf->fd_config.event;
	const bool is_ours = event->flags & EVENT_PROBE && event->flags & EVENT_UPROBE;

	for (size_t i = 0; is_ours && i < event->part_count; i++) {
		if (attach_trial(&perf->fd_config, i, &perf->trial_fd, err) < 0)
			return -1;
		close_trial(perf);
	}
	return 0;
}

static int attach(struct perf_counter *perf, const struct counter_spec *spec, struct error *err)
{
	const enum target_kind kind = spec->target->kind;
	struct fd_config *fd_config = &perf->fd_config;

	if (fd_config->event->flags & EVENT_PACKAGE &&
	    (kind == TARGET_PROCESS || kind == TARGET_CGROUP))
		return fail(err, EINVAL,
			    "%s counts for a whole package, not for a process or cgroup; use all/",
			    fd_config->event->name);
	if (join_filters(fd_config, spec->config->filter, err) < 0)
		return -1;
	if (spec->recorder && kind != TARGET_NONE &&
	    !(fd_config->sampler = sampler_create(spec, err)))
		return -1;
	if (kind == TARGET_PROCESS && (attach_tasks(&perf->subcounters, fd_config, spec, err) < 0 ||
				       check_uprobes(perf, err) < 0))
		return -1;
	if (target_has_cpus(perf->target) &&
	    attach_cpus(&perf->subcounters, fd_config, spec->target, NO_CPU, false, err) < 0)
		return -1;
	return perf->subcounters.count > 0
		       ? 0
		       : attach_nowhere(fd_config, spec->target, &perf->trial_fd, err);
}

static bool is_clock(const struct event *event)
{
	const struct perf_event_attr *attr = &event->parts[0].attr;

	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* A backup takes a second counter, so it is only for periods that are short enough to throttle. */
static bool needs_backup(const struct slot_config *config)
{
	const struct event *event = config->event;

	return config->period && !config->shared &&
	       (event->flags & (EVENT_HARDWARE | EVENT_NO_LEVELS)) == EVENT_HARDWARE &&
	       !event->parts[0].attr.precise_ip && !event->parts[0].attr.exclusive &&
	       config->period < MAX_EVENTS_PER_S / MAX(max_sample_rate(), 1);
}

static bool has_borrowed_clocks(const struct subcounter *subcounter)
{
	return subcounter->clock_count > 0 && subcounter->clocks[0].borrowed;
}

/* A group whose descriptors the counters of one attach share, or NULL. */
static const struct group *find_shared_group(const struct subcounters *subcounters)
{
	for (size_t i = subcounters->count; i-- > 0;) {
		const struct subcounter *subcounter = &subcounters->list[i];

		if (has_borrowed_clocks(subcounter))
			return subcounter->clocks[0].group;
		if (subcounter->context_keeper)
			return subcounter->context_keeper;
	}
	return NULL;
}

static void count_descriptors(struct perf_counter *perf)
{
	struct counter *counter = &perf->counter;

	for (size_t i = 0; i < perf->subcounters.count; i++) {
		const struct subcounter *subcounter = &perf->subcounters.list[i];

		counter->descriptors += (unsigned)subcounter->fd_count;
		if (has_borrowed_clocks(subcounter))
			counter->shared_descriptors += (unsigned)subcounter->clock_count;
		else
			counter->descriptors += (unsigned)subcounter->clock_count;
		if (subcounter->context_keeper)
			counter->shared_descriptors++;
	}
	counter->shared_with = find_shared_group(&perf->subcounters);
}

static struct counter *perf_open_counter(struct source *source, const struct counter_spec *spec,
					 struct error *err)
{
	const struct slot_config *config = spec->config;

	(void)source;
	if (split_is_needed(spec))
		return split_open(spec, err);
	struct perf_counter *perf = allocate(sizeof(*perf), err);
	if (!perf)
		return NULL;
	perf->counter = (struct counter){ &perf_counter_ops,
					  .is_software = !(config->event->flags & EVENT_HARDWARE),
					  .is_clock = is_clock(config->event),
					  .yields = spec->yields, .awaits_exec = spec->on_exec };
	perf->subcounters.first_on_cpu = PAIRMAP_OF(size_t);
	perf->trial_fd = -1;
	perf->descendants = descendants_ref(spec->descendants);
	perf->attached_ns = perf->polled_ns = clock_now_ns();
	perf->target = target_ref(spec->target);
	perf->fd_config = (struct fd_config){
		.event = event_ref(config->event),
		.excluded_levels = config->excluded_levels,
		.multiplexed = config->shared && config->event->flags & EVENT_HARDWARE,
		.yields = spec->yields,
		.on_exec = spec->on_exec,
		.payer = payer(spec->caller),
		.groups = spec->groups,
		.attach = spec->groups->attach,
		.group = slot_group(config),
		.has_backup = !spec->sampled && needs_backup(config),
	};
	if (attach(perf, spec, err) < 0) {
		perf_close(&perf->counter);
		return NULL;
	}
	perf->counter.misses_tasks = perf->subcounters.misses_tasks;
	perf->counter.is_plain = is_plain(perf);
	count_descriptors(perf);
	/* Charge now for the descriptors that an absent cgroup will need. */
	if (perf->subcounters.count == 0 && target_has_cpus(perf->target))
		perf->counter.descriptors = cpuset_count(&spec->target->cpus);
	if (perf->fd_config.sampler)
		perf->counter.descriptors += sampler_descriptors(perf->fd_config.sampler);
	return &perf->counter;
}

static void transfer_config(struct state_io *io, struct fd_config *config)
{
	event_transfer(io, &config->event);
	state_string(io, &config->filter);
	STATE(io, config->excluded_levels, config->multiplexed, config->yields, config->on_exec,
	      config->payer, config->attach, config->group, config->has_backup);
}

static void perf_transfer(struct source *source, struct state_io *io,
			  const struct counter_spec *spec, struct counter **counter)
{
	(void)source;
	if (state_number(io, !io->loading && (*counter)->ops != &perf_counter_ops)) {
		split_transfer(io, spec, counter);
		return;
	}
	struct perf_counter *perf = io->loading ? state_allocate(sizeof(*perf)) : perf_of(*counter);
	if (io->loading) {
		*counter = &perf->counter;
		perf->counter.ops = &perf_counter_ops;
		perf->fd_config.groups = spec->groups;
		perf->subcounters.first_on_cpu = PAIRMAP_OF(size_t);
	}
	counter_transfer(io, *counter);
	transfer_config(io, &perf->fd_config);
	target_transfer(io, &perf->target);
	descendants_transfer(io, &perf->descendants);
	state_fd(io, &perf->trial_fd);
	STATE(io, perf->started, perf->starved, perf->shortage, perf->followed_ns, perf->polled_ns,
	      perf->attached_ns);
	STATE(io, perf->doubts.reasons, perf->doubts.unobserved_ns, perf->doubted_ns,
	      perf->doubted_running_ns);
	subcounters_transfer(io, &perf->subcounters, &perf->fd_config);
	sampler_transfer(io, spec->recorder, &perf->fd_config.sampler);
	perf->counter.is_plain = is_plain(perf);
	if (io->loading)
		perf->counter.shared_with = find_shared_group(&perf->subcounters);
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
	.transfer = perf_transfer,
};

struct source perf_source = { &perf_source_ops };

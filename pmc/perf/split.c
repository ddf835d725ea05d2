#include "pmc/perf/split.h"

#include "pmc/base/array.h"
#include "pmc/base/quota.h"
#include "pmc/perf/counter.h"
#include "pmc/sample/collector.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/task_events.h"
#include "pmc/target/tasks.h"

#include <stdlib.h>
#include <sys/param.h>

#define OWN_CGROUP "target a cgroup of your own, as from systemd-run --user --scope"

struct split_counter {
	struct counter counter;
	struct counter *counting, *sampling;
	bool stopped; /* since the last `complete` */
	bool started;
};

static struct split_counter *split_of(struct counter *counter)
{
	return CONTAINER_OF(counter, struct split_counter, counter);
}

static void split_prepare(struct counter *counter)
{
	counter_prepare(split_of(counter)->sampling);
}

/* perf_event's counters fail to start only in `complete`. */
static int split_start(struct counter *counter, struct error *err)
{
	struct split_counter *split = split_of(counter);

	split->started = true;
	return split->counting->ops->start(split->counting, err) |
	       split->sampling->ops->start(split->sampling, err);
}

static void split_stop(struct counter *counter)
{
	struct split_counter *split = split_of(counter);

	sampler_close_tree(perf_counter_sampler(split->sampling));
	split->sampling->ops->stop(split->sampling);
	split->counting->ops->stop(split->counting);
	split->stopped |= split->started;
	split->started = false;
}

static int split_read(struct counter *counter, int cpu, struct reading *reading, struct error *err)
{
	struct split_counter *split = split_of(counter);
	const int result = split->counting->ops->read(split->counting, cpu, reading, err);
	struct reading sampled;

	if (result != 0)
		return result;
	counter->has_run = split->counting->has_run;
	counter->lost_to_pause |=
		sampler_count_tree(perf_counter_sampler(split->sampling), reading->count);
	if (split->sampling->ops->read(split->sampling, cpu, &sampled, &(struct error){ 0 }) < 0 ||
	    sampled.state == STATE_STARVED)
		reading->state = STATE_STARVED;
	return 0;
}

static int split_complete(struct counter *counter, struct error *err)
{
	struct split_counter *split = split_of(counter);
	const int result = counter_complete(split->counting, err);

	if (counter_complete(split->sampling, result < 0 ? &(struct error){ 0 } : err) < 0 ||
	    result < 0)
		return -1;
	counter->started_idle = split->counting->started_idle;
	if (split->stopped)
		split_read(counter, ALL_CPUS, &(struct reading){ 0 }, &(struct error){ 0 });
	split->stopped = false;
	if (split->started)
		sampler_open_tree(perf_counter_sampler(split->sampling));
	return 0;
}

static void split_keep_samples(struct counter *counter, uint64_t from_ns, uint64_t until_ns)
{
	sampler_keep(perf_counter_sampler(split_of(counter)->sampling), from_ns, until_ns);
}

static struct doubts split_take_doubts(struct counter *counter)
{
	struct counter *counting = split_of(counter)->counting;

	counting->misses_tasks |= counter->misses_tasks;
	return counting->ops->take_doubts(counting);
}

static int split_refresh(struct counter *counter, int lost_cpu, struct error *err)
{
	struct split_counter *split = split_of(counter);
	const int result = split->counting->ops->refresh(split->counting, lost_cpu, err);

	counter->misses_cpus = split->counting->misses_cpus;
	return split->sampling->ops->refresh(split->sampling, lost_cpu, err) < 0 ? -1 : result;
}

static void split_close(struct counter *counter)
{
	struct split_counter *split = split_of(counter);

	if (split->sampling)
		split->sampling->ops->close(split->sampling);
	if (split->counting)
		split->counting->ops->close(split->counting);
	free(split);
}

static const struct counter_ops split_counter_ops = {
	.prepare = split_prepare,
	.start = split_start,
	.stop = split_stop,
	.complete = split_complete,
	.keep_samples = split_keep_samples,
	.read = split_read,
	.take_doubts = split_take_doubts,
	.refresh = split_refresh,
	.close = split_close,
};

void split_transfer(struct state_io *io, const struct counter_spec *spec, struct counter **counter)
{
	struct split_counter *split =
		io->loading ? state_allocate(sizeof(*split)) : split_of(*counter);

	counter_transfer(io, &split->counter);
	STATE(io, split->started);
	perf_source.ops->transfer(&perf_source, io, spec, &split->counting);
	perf_source.ops->transfer(&perf_source, io, spec, &split->sampling);
	if (!io->loading)
		return;
	*counter = &split->counter;
	split->counter.ops = &split_counter_ops;
	split->counter.samples_cpus = true;
	split->counter.shared_with = split->counting->shared_with;
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/*
 * Which of a thread's events end a period would tell how many other tasks have had on that CPU.
 * Time and cycles tell no more than /proc/stat does. A filter would also be tried on those tasks.
 */
static bool hides_other_tasks(const struct slot_config *config)
{
	const struct perf_event_attr *attr = &config->event->parts[0].attr;

	if (config->filter || config->event->flags & (EVENT_PROBE | EVENT_WAIT))
		return false;
	if (attr->type == PERF_TYPE_HARDWARE)
		return (attr->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
	if (is_clock(attr))
		return true;
	return config->period == 1 &&
	       (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT);
}

bool split_is_needed(const struct counter_spec *spec)
{
	const struct caller *chooser = &spec->target->chooser, *user = &spec->config->requester;

	if (!spec->recorder || !spec->tasks || !spec->descendants || !task_events_are_global() ||
	    spec->on_exec || !user->uid || !(chooser->privileged || chooser->uid == user->uid))
		return false;
	/* Each CPU has two rings. A hardware event also takes a clock and a backup for each thread.
	 */
	const size_t cpus = cpuset_count(&spec->target->cpus), threads = spec->tasks->count;
	const size_t others = spec->config->event->flags & EVENT_HARDWARE ? 2 * threads : 0;
	return threads > 1 && hides_other_tasks(spec->config) &&
	       (2 + 2 * threads) * cpus + others + COLLECTOR_DESCRIPTORS >
		       MIN(spec->max_descriptors, quotas[RESOURCE_DESCRIPTORS].limit);
}

static const char *remedy(const struct event *event)
{
	return is_clock(&event->parts[0].attr) ? OWN_CGROUP : OWN_CGROUP ", or sample cpu-clock";
}

void split_explain(struct text *out, const struct event *event, bool lost_to_pause)
{
	text_printf(
		out,
		"sampled on the CPUs, since the process has too many threads for the quota, and "
		"%s max_foreign_sample_rate; %s",
		lost_to_pause ? "was paused while other tasks passed"
			      : "pauses if other tasks pass",
		remedy(event));
}

int split_refuse(const struct counter_spec *spec, struct error *err)
{
	return fail(err, EDQUOT,
		    "sampling each thread on each CPU would pass your quota of %ju descriptors; %s",
		    (uintmax_t)quotas[RESOURCE_DESCRIPTORS].limit,
		    spec->on_exec ? OWN_CGROUP : remedy(spec->config->event));
}

static struct counter *open_counting(const struct counter_spec *spec, struct error *err)
{
	struct counter_spec on_threads = *spec;
	struct slot_config config = *spec->config;

	config.period = config.frequency = config.group = 0;
	on_threads.config = &config;
	on_threads.recorder = NULL;
	return perf_source.ops->open(&perf_source, &on_threads, err);
}

/* It is not pinned, so that it takes no counter from other users' slots. */
static struct counter *open_sampling(const struct counter_spec *spec, struct error *err)
{
	struct counter_spec on_cpus = *spec;

	on_cpus.sampled = spec->target;
	on_cpus.tasks = NULL;
	on_cpus.yields = spec->config->event->flags & EVENT_HARDWARE;
	if (!(on_cpus.target = target_cpus("all", &(struct caller){ .privileged = true }, err)))
		return NULL;
	struct counter *counter = perf_source.ops->open(&perf_source, &on_cpus, err);
	target_unref(on_cpus.target);
	return counter;
}

struct counter *split_open(const struct counter_spec *spec, struct error *err)
{
	struct split_counter *split = allocate(sizeof(*split), err);

	if (!split)
		return NULL;
	if (!(split->counting = open_counting(spec, err)) ||
	    !(split->sampling = open_sampling(spec, err))) {
		split_close(&split->counter);
		return NULL;
	}
	split->counter = *split->counting;
	split->counter.ops = &split_counter_ops;
	split->counter.samples_cpus = true;
	split->counter.descriptors += split->sampling->descriptors;
	/* It stops before its replacement starts, since its losses are told by its count. */
	split->counter.is_software = split->counter.is_plain = false;
	return &split->counter;
}

/* Moves records from the kernel's rings to the sample logs and the history, and counts losses. */

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/sample/collector.h"
#include "pmc/sample/decode.h"
#include "pmc/sample/sideband_format.h"
#include "pmc/sample/state.h"

#include <sys/param.h>
#include <unistd.h>

/* The consumer is woken at this many bytes. The delay keeps its own drains from making it spin. */
#define WAKE_BYTES (UINT64_C(1) << 20)
#define WAKE_NS (5 * NS_PER_MS)

void recorder_changed(struct recorder *recorder)
{
	static atomic_uint_least64_t latest;

	/* An earlier daemon's versions may still be in snapshots. */
	if (!latest)
		atomic_compare_exchange_strong(&latest, &(uint_least64_t){ 0 }, clock_now_ns());
	recorder->version = ++latest;
}

const struct sampler *recorder_sampler(const struct recorder *recorder)
{
	const struct sampler *sampler;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		if (sampler->running)
			return sampler;
	return NULL;
}

const struct target *recorder_target(const struct recorder *recorder)
{
	const struct sampler *sampler = recorder_sampler(recorder);

	return sampler ? sampler->target : NULL;
}

static uint64_t stored_bytes(const struct recorder *recorder)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < recorder->log_count; i++)
		bytes += recorder->logs[i]->bytes;
	return bytes;
}

static uint64_t sub_or_zero(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static struct sample_log *add_log(struct recorder *recorder, const struct sample_source *source,
				  int cpu)
{
	if (!ARRAY_GROW(recorder->logs, recorder->log_count))
		return NULL;
	recorder->logs[recorder->log_count] = sample_log_create(source, cpu);
	return recorder->logs[recorder->log_count] ? recorder->logs[recorder->log_count++] : NULL;
}

struct destination sampler_destination(const struct sampler *sampler, int cpu)
{
	struct recorder *recorder = sampler->recorder;
	struct destination destination = { .totals = &recorder->totals[sampler->source.slot] };
	uint64_t taken = 0;

	for (size_t i = 0; i < recorder->log_count; i++) {
		struct sample_log *log = recorder->logs[i];

		if (log->cpu == cpu && log->source.slot == sampler->source.slot)
			destination.log = log;
		else if (log->cpu == cpu)
			taken += log->bytes;
	}
	if (!destination.log)
		destination.log = add_log(recorder, &sampler->source, cpu);
	if (tracker_is_current(&recorder->tracker)) {
		taken += sub_or_zero(history_bytes(recorder->tracker.history), FREE_HISTORY_BYTES) /
			 recorder->cpu_count;
		destination.max_bytes = sub_or_zero(recorder_limit(recorder), taken);
	}
	recorder_changed(recorder);
	return destination;
}

/*
 * A throttle ends at the next tick, so that caps its length: a task that sleeps first gets its
 * PERF_RECORD_UNTHROTTLE only when it runs again.
 */
static void record_throttle(struct sampler *sampler, struct cpu_rings *rings,
			    const struct perf_event_header *record)
{
	const uint64_t time_ns = *(const uint64_t *)(const void *)(record + 1);
	struct timespec tick;

	if (rings->throttle_ns && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0)
		sampler->throttled_ns +=
			MIN(sub_or_zero(time_ns, rings->throttle_ns), (uint64_t)tick.tv_nsec);
	rings->throttle_ns = record->type == PERF_RECORD_THROTTLE ? time_ns : 0;
	sampler->throttled |= record->type == PERF_RECORD_THROTTLE || sampler->throttled_ns > 0;
}

/* Under -o keep, the room is given back only once the state has what was read. */
static void end_batch(struct cpu_rings *rings)
{
	if (state_mode() != STATE_LIVE)
		rings->overflowed |= ring_end(&rings->samples);
}

static bool admits(struct sampler *sampler, const struct destination *destination,
		   const struct sample *sample)
{
	struct tree_filter *filter = sampler->admission.tree ? &sampler->filter : NULL;
	const bool is_wanted =
		sample->time_ns >= sampler->from_ns && sample->time_ns < sampler->until_ns;

	if (!sampler->admission.user.uid)
		return is_wanted;
	if (filter ? sample->time_ns < filter->from_ns || sample->time_ns >= filter->until_ns
		   : !is_wanted)
		return false;
	const enum verdict verdict =
		admission_judge(&sampler->admission, sample->pid, sample->tid, sample->time_ns);
	if (!filter && verdict != VERDICT_ADMITTED) {
		/* Dated as the kernel's losses are, so as not to tell when the task ran. */
		backlog_add_loss(sampler->recorder, destination, 1,
				 destination->log ? destination->log->last_ns : 0);
	} else if (filter && verdict == VERDICT_ADMITTED) {
		filter->events += filter->period = sample->period;
	} else if (filter && verdict == VERDICT_TOO_EARLY) {
		filter->unseen++;
	} else if (filter) {
		tree_filter_add_foreign(sampler);
	}
	return is_wanted && verdict == VERDICT_ADMITTED;
}

static void drain_samples(struct sampler *sampler, struct cpu_rings *rings,
			  struct ring_scratch *scratch)
{
	const struct destination destination = sampler_destination(sampler, rings->cpu);
	const struct perf_event_header *record;
	union sample_buffer buffer;
	const struct sample *sample = &buffer.sample;
	struct user_stack stack;
	pid_t last_pid = 0;

	while ((record = ring_next(&rings->samples, scratch))) {
		destination.totals->throttled += record->type == PERF_RECORD_THROTTLE;
		rings->overflowed |= record->type == PERF_RECORD_LOST;
		if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE)
			record_throttle(sampler, rings, record);
		if (record->type != PERF_RECORD_SAMPLE)
			continue;
		if (rings->presumed_lost) {
			rings->presumed_lost--;
			continue;
		}
		rings->accounted++;

		const bool unwinds = decode_sample(&buffer, &stack, record, &sampler->source.attr);
		rings->sample_ns = sample->time_ns;
		if (!admits(sampler, &destination, sample))
			continue;
		if (sample->pid != last_pid && destination.log &&
		    destination.log->bytes + sample_size(sample->depth) <= destination.max_bytes)
			tracker_ensure_process(&sampler->recorder->tracker, sample->pid);
		last_pid = sample->pid;
		if (destination.max_bytes)
			buffer.sample.cgroup =
				cgroup_names_find(&sampler->recorder->tracker.history->cgroups,
						  decode_cgroup(record, &sampler->source.attr),
						  sample->tid, sampler->target);
		backlog_add(sampler->recorder, &destination, &buffer, unwinds ? &stack : NULL);
	}
	end_batch(rings);
}

/*
 * A wait may start on one CPU and end on another, so the rings are merged. The heads were read one
 * after another, so an end after `began_ns` may lack its start, and is left for the next drain.
 */
static bool drain_waits(struct sampler *sampler, uint64_t began_ns, struct ring_scratch *scratch)
{
	struct cpu_rings *const end = sampler->cpus + sampler->cpu_count;
	bool any = false;

	for (;;) {
		struct cpu_rings *earliest = NULL;
		uint64_t earliest_ns = began_ns;

		for (struct cpu_rings *rings = sampler->cpus; rings < end; rings++) {
			const uint64_t time_ns = ring_next_sample_time(&rings->samples);

			any |= time_ns != NEVER;
			earliest = time_ns < earliest_ns ? rings : earliest;
			earliest_ns = MIN(earliest_ns, time_ns);
		}
		if (!earliest)
			return any;
		const struct destination destination = sampler_destination(sampler, earliest->cpu);
		const struct perf_event_header *record = ring_next(&earliest->samples, scratch);
		if (record->type == PERF_RECORD_SAMPLE)
			waits_add(&sampler->waits, sampler->recorder, &destination, record,
				  &sampler->source.attr);
		earliest->sample_ns = MAX(earliest->sample_ns, earliest_ns);
		earliest->overflowed |= record->type == PERF_RECORD_LOST;
		end_batch(earliest);
	}
}

static void record_kernel_loss(struct sampler *sampler, struct cpu_rings *rings, uint64_t count,
			       uint64_t time_ns)
{
	if (sampler->admission.tree) {
		sampler->filter.unseen += count;
		return;
	}
	if (!count)
		return;

	const struct destination destination = sampler_destination(sampler, rings->cpu);
	backlog_add_loss(sampler->recorder, &destination, count, time_ns);
	rings->accounted += count;
}

/* PERF_RECORD_LOST arrives only with the next sample, so read PERF_FORMAT_LOST instead. */
void sampler_read_sample_fd(struct sampler *sampler, struct sample_fd *sample_fd)
{
	uint64_t words[5];
	const ssize_t length = read(sample_fd->fd, words, sizeof(words));

	if (length < 16)
		return;

	const uint64_t count = words[0], lost = words[length / 8 - 1];
	struct cpu_rings *rings = sample_fd->rings;
	rings->dropped += lost - sample_fd->lost;
	record_kernel_loss(sampler, rings, sub_or_zero(rings->dropped, rings->recorded_drops),
			   rings->sample_ns);
	rings->recorded_drops = MAX(rings->recorded_drops, rings->dropped);
	/* What the kernel dropped may have been a PERF_RECORD_THROTTLE. */
	sampler->throttled |= sampler->on_hardware && lost != sample_fd->lost;
	rings->counted += count - sample_fd->count;
	sample_fd->count = count;
	sample_fd->lost = lost;
}

void sampler_read_sample_fds(struct sampler *sampler, bool all)
{
	struct sample_fd *sample_fd;

	for (size_t i = 0; (sample_fd = pairmap_next(&sampler->sample_fds, &i));)
		if (sample_fd->open && (all || sample_fd->rings->overflowed))
			sampler_read_sample_fd(sampler, sample_fd);
}

/* The kernel occasionally counts a context switch without sampling it or reporting it lost. */
void sampler_reconcile(struct sampler *sampler)
{
	recorder_drain(sampler->recorder);
	sampler_read_sample_fds(sampler, true);
	recorder_drain(sampler->recorder);
	for (size_t i = 0; i < sampler->cpu_count; i++) {
		struct cpu_rings *rings = &sampler->cpus[i];

		rings->overflowed = false;
		rings->throttle_ns = 0;
		if (!samples_each_event(&sampler->source.attr) || sampler->admission.tree)
			continue;
		rings->presumed_lost = sub_or_zero(rings->counted, rings->accounted);
		record_kernel_loss(sampler, rings, rings->presumed_lost, clock_now_ns());
	}
}

static struct cpu_rings *earliest_sideband(const struct recorder *recorder, uint64_t before_ns)
{
	const struct sampler *sampler;
	struct cpu_rings *earliest = NULL;
	uint64_t earliest_ns = before_ns;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; i < sampler->cpu_count; i++) {
			const uint64_t time_ns = ring_next_time(&sampler->cpus[i].sidebands);

			if (time_ns < earliest_ns) {
				earliest = &sampler->cpus[i];
				earliest_ns = time_ns;
			}
		}
	return earliest;
}

/* Events on CPUs report every task, and a tree's history must have none but its own. */
static void track(struct sampler *sampler, const struct perf_event_header *record, uint64_t time_ns)
{
	const struct fork_record *task = (const void *)record;
	const struct comm_record *other = (const void *)record;
	const bool of_task = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;
	const pid_t actor = record->type == PERF_RECORD_FORK ? task->parent_tid
			    : of_task			     ? task->tid
							     : other->tid;

	if (!sampler->admission.tree || admission_covers(&sampler->admission, actor, time_ns))
		tracker_record(&sampler->recorder->tracker, record);
	else if (record->type != PERF_RECORD_LOST && record->type != PERF_RECORD_EXIT)
		tracker_forget(&sampler->recorder->tracker, other->pid, time_ns);
	admission_record(&sampler->admission, record, time_ns);
}

/* The rate may rise at any time. A CPU that only starts programs writes twice `least_rate`. */
static uint64_t time_to_fill_ns(const struct ring *ring, uint64_t elapsed_ns)
{
	const uint64_t least_rate = 512 << 10; /* bytes a second */

	return ring->size * NS_PER_S /
	       MAX((ring->head - ring->tail) * NS_PER_S / elapsed_ns, least_rate);
}

/*
 * The heads are read one after another, so a record that is younger than the first of those reads
 * may lack its forerunner. Admission cannot bear that, and has such records left. Returns whether
 * any were.
 */
static bool drain_sidebands(struct recorder *recorder, struct ring_scratch *scratch)
{
	uint64_t before_ns = NEVER, fill_ns = NEVER;
	const uint64_t elapsed_ns = MAX(clock_now_ns() - recorder->drained_ns, NS_PER_MS);
	const struct target *target = recorder_target(recorder);
	struct sampler *sampler;

	recorder->tracker.max_bytes =
		FREE_HISTORY_BYTES +
		sub_or_zero(recorder_limit(recorder) * recorder->cpu_count, stored_bytes(recorder));
	LIST_FOREACH(sampler, &recorder->samplers, link)
		if (sampler->admission.user.uid)
			before_ns = clock_now_ns();
	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; i < sampler->cpu_count; i++) {
			struct ring *ring = &sampler->cpus[i].sidebands;

			ring_begin(ring);
			if (ring->page)
				fill_ns = MIN(fill_ns, time_to_fill_ns(ring, elapsed_ns));
		}
	recorder->sideband_fill_ns = fill_ns;
	for (struct cpu_rings *rings; (rings = earliest_sideband(recorder, before_ns));) {
		const uint64_t time_ns = ring_next_time(&rings->sidebands);

		track(rings->sampler, ring_next(&rings->sidebands, scratch), time_ns);
		recorder->sidebands++;
		if (ring_next_time(&rings->sidebands) >= before_ns && ring_end(&rings->sidebands)) {
			tracker_lose(&recorder->tracker, time_ns);
			admission_clear(&rings->sampler->admission);
		}
	}
	if (target)
		tracker_rescan(&recorder->tracker, target);
	return earliest_sideband(recorder, NEVER);
}

static bool drain_sampler(struct sampler *sampler, uint64_t began_ns, struct ring_scratch *scratch)
{
	const bool of_waits = samples_waits(&sampler->source.attr);
	bool any = of_waits && drain_waits(sampler, began_ns, sampler->scratch ?: scratch);
	bool overflowed = false;

	for (size_t i = 0; i < sampler->cpu_count; i++) {
		struct cpu_rings *rings = &sampler->cpus[i];

		if (!of_waits && rings->samples.head != rings->samples.tail) {
			drain_samples(sampler, rings, sampler->scratch ?: scratch);
			any = true;
		}
	}
	if (any)
		recorder_save(sampler->recorder);
	for (size_t i = 0; i < sampler->cpu_count; i++)
		overflowed |= sampler->cpus[i].overflowed |= ring_end(&sampler->cpus[i].samples);
	if (overflowed)
		sampler_read_sample_fds(sampler, false);
	if (sampler->admission.waiting_count && !sampler->is_starting)
		collector_alert(sampler->collector);
	return (sampler->admission.tree && tree_filter_limit(sampler)) || any;
}

/* The sample rings' heads are read first, so the sideband records that they need are drained. */
bool recorder_collect(struct recorder *recorder)
{
	struct ring_scratch scratch;
	struct sampler *sampler;
	const uint64_t began_ns = clock_now_ns();
	bool any = false;

	if (recorder->pause)
		return false;
	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; !recorder->held && i < sampler->cpu_count; i++)
			ring_begin(&sampler->cpus[i].samples);
	any |= drain_sidebands(recorder, &scratch);
	LIST_FOREACH(sampler, &recorder->samplers, link)
		any |= drain_sampler(sampler, began_ns, &scratch);
	if (!recorder->held)
		recorder->drained_ns = began_ns;
	LIST_FOREACH(sampler, &recorder->samplers, link)
		admission_prune(&sampler->admission, recorder->drained_ns);
	any |= outsiders_prune(&recorder->tracker.outsiders, recorder->drained_ns);
	if (recorder->consumer &&
	    (stored_bytes(recorder) > MIN(recorder_limit(recorder) / 8, WAKE_BYTES) ||
	     recorder_history_is_large(recorder)))
		timer_arm(recorder->consumer, clock_now_ns() + WAKE_NS);
	any |= keeper_start_when_due(recorder);
	return keeper_release_interims(recorder) || any;
}

void recorder_drain(struct recorder *recorder)
{
	if (recorder_collect(recorder))
		keeper_start(recorder);
}

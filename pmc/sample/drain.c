/* From the kernel's rings to the lanes and the history. */

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/sample/decode.h"
#include "pmc/sample/state.h"

#include <sys/param.h>
#include <unistd.h>

/* Where one ring's samples go. */
struct destination {
	struct sample_log *log; /* NULL without memory */
	uint64_t max_bytes;
	struct sample_totals *totals;
};

static uint64_t stored_bytes(const struct recorder *recorder)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < recorder->log_count; i++)
		bytes += recorder->logs[i]->bytes;
	return bytes;
}

static uint64_t less(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static struct sample_log *add_log(struct recorder *recorder, const struct sample_source *source,
				  int cpu)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
	struct sample_log **logs = array_grow(recorder->logs, recorder->log_count, sizeof(*logs));

	if (!logs)
		return NULL;
	recorder->logs = logs;
	logs[recorder->log_count] = sample_log_create(source, cpu);
	return logs[recorder->log_count] ? logs[recorder->log_count++] : NULL;
}

static struct destination find_destination(const struct sampler *sampler, int cpu)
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
		taken += less(history_bytes(recorder->tracker.history), FREE_HISTORY_BYTES) /
			 recorder->cpu_count;
		destination.max_bytes = less(recorder->limit, taken);
	}
	recorder_changed(recorder);
	return destination;
}

static void lose(const struct destination *destination, uint64_t count, uint64_t time_ns)
{
	destination->totals->lost += count;
	if (destination->log)
		sample_log_lose(destination->log, count, time_ns);
}

/* The next tick ends a throttle. A task that sleeps first reports that only when it runs again. */
static void note_throttle(struct sampler *sampler, struct cpu_rings *rings,
			  const struct perf_event_header *record)
{
	const uint64_t time_ns = *(const uint64_t *)(const void *)(record + 1);
	struct timespec tick;

	if (rings->throttle_ns && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0)
		sampler->throttled_ns +=
			MIN(less(time_ns, rings->throttle_ns), (uint64_t)tick.tv_nsec);
	rings->throttle_ns = record->type == PERF_RECORD_THROTTLE ? time_ns : 0;
	sampler->throttled |= record->type == PERF_RECORD_THROTTLE || sampler->throttled_ns > 0;
}

static void drain_samples(struct sampler *sampler, struct cpu_rings *rings,
			  struct ring_scratch *scratch)
{
	const struct destination destination = find_destination(sampler, rings->cpu);
	const struct perf_event_header *record;
	union sample_buffer buffer;
	const struct sample *sample = &buffer.sample;
	pid_t met = 0;

	while ((record = ring_next(&rings->samples, scratch))) {
		destination.totals->throttled += record->type == PERF_RECORD_THROTTLE;
		rings->overflowed |= record->type == PERF_RECORD_LOST;
		if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE)
			note_throttle(sampler, rings, record);
		if (record->type != PERF_RECORD_SAMPLE)
			continue;
		if (rings->written_off) {
			rings->written_off--;
			continue;
		}
		rings->accounted++;
		decode_sample(&buffer, record, &sampler->source.attr);
		rings->sample_ns = sample->time_ns;
		if (sample->time_ns < sampler->from_ns || sample->time_ns >= sampler->until_ns)
			continue;
		if (!destination.log ||
		    !sample_log_add(destination.log, sample, destination.max_bytes)) {
			lose(&destination, 1, sample->time_ns);
			continue;
		}
		destination.totals->samples++;
		destination.totals->events += sample->period;
		if (sample->pid != met)
			tracker_meet(&sampler->recorder->tracker, sample->pid);
		met = sample->pid;
	}
	rings->overflowed |= ring_end(&rings->samples);
}

static void lose_unseen(struct sampler *sampler, struct cpu_rings *rings, uint64_t count,
			uint64_t time_ns)
{
	if (!count)
		return;

	const struct destination destination = find_destination(sampler, rings->cpu);
	lose(&destination, count, time_ns);
	rings->accounted += count;
}

/* The ring's own LOST records come only with a later sample, so the descriptor is asked. */
void sampler_read_sample_fd(struct sampler *sampler, struct sample_fd *sample_fd)
{
	uint64_t words[5];
	const ssize_t length = read(sample_fd->fd, words, sizeof(words));

	if (length < 16)
		return;

	const uint64_t count = words[0], lost = words[length / 8 - 1];
	lose_unseen(sampler, sample_fd->rings, lost - sample_fd->lost, sample_fd->rings->sample_ns);
	/* What the kernel dropped may have been a PERF_RECORD_THROTTLE. */
	sampler->throttled |= sampler->on_hardware && lost != sample_fd->lost;
	sample_fd->rings->counted += count - sample_fd->count;
	sample_fd->count = count;
	sample_fd->lost = lost;
}

static void read_sample_fds(struct sampler *sampler, bool all)
{
	struct sample_fd *sample_fd;

	for (size_t i = 0; (sample_fd = pairmap_next(&sampler->sample_fds, &i));)
		if (sample_fd->open && (all || sample_fd->rings->overflowed))
			sampler_read_sample_fd(sampler, sample_fd);
}

void sampler_read_sample_fds(struct sampler *sampler)
{
	read_sample_fds(sampler, true);
}

static bool samples_each_event(const struct perf_event_attr *attr)
{
	const bool is_clock =
		attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK;

	return !attr->freq && attr->sample_period == 1 &&
	       (attr->type == PERF_TYPE_TRACEPOINT ||
		(attr->type == PERF_TYPE_SOFTWARE && !is_clock));
}

/* Now and then the kernel counts a context switch, and neither samples it nor calls it lost. */
void sampler_settle(struct sampler *sampler)
{
	recorder_drain(sampler->recorder);
	sampler_read_sample_fds(sampler);
	recorder_drain(sampler->recorder);
	for (size_t i = 0; i < sampler->cpu_count; i++) {
		struct cpu_rings *rings = &sampler->cpus[i];

		rings->overflowed = false;
		rings->throttle_ns = 0;
		if (!samples_each_event(&sampler->source.attr))
			continue;
		rings->written_off = less(rings->counted, rings->accounted);
		lose_unseen(sampler, rings, rings->written_off, clock_now_ns());
	}
}

static struct cpu_rings *earliest_sideband(const struct recorder *recorder)
{
	const struct sampler *sampler;
	struct cpu_rings *earliest = NULL;
	uint64_t earliest_ns = NEVER;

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

static void drain_sidebands(struct recorder *recorder, struct ring_scratch *scratch)
{
	const struct target *target = recorder_target(recorder);
	struct sampler *sampler;

	recorder->tracker.max_bytes =
		FREE_HISTORY_BYTES +
		less(recorder->limit * recorder->cpu_count, stored_bytes(recorder));
	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; i < sampler->cpu_count; i++)
			ring_begin(&sampler->cpus[i].sidebands);
	for (struct cpu_rings *rings; (rings = earliest_sideband(recorder));) {
		const uint64_t time_ns = ring_next_time(&rings->sidebands);

		tracker_record(&recorder->tracker, ring_next(&rings->sidebands, scratch));
		if (ring_next_time(&rings->sidebands) == NEVER && ring_end(&rings->sidebands))
			tracker_lose(&recorder->tracker, time_ns);
	}
	if (target)
		tracker_recover(&recorder->tracker, target);
}

static bool drain_sampler(struct sampler *sampler, struct ring_scratch *scratch)
{
	bool any = false, overflowed = false;

	for (size_t i = 0; i < sampler->cpu_count; i++) {
		struct cpu_rings *rings = &sampler->cpus[i];

		if (rings->samples.head != rings->samples.tail) {
			drain_samples(sampler, rings, scratch);
			any = true;
		}
		overflowed |= rings->overflowed;
	}
	if (overflowed)
		read_sample_fds(sampler, false);
	return any;
}

/* The samples' batches are taken first, so that every note that they depend on is in. */
bool recorder_drain(struct recorder *recorder)
{
	struct ring_scratch scratch;
	struct sampler *sampler;
	bool any = false;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; !recorder->held && i < sampler->cpu_count; i++)
			ring_begin(&sampler->cpus[i].samples);
	drain_sidebands(recorder, &scratch);
	LIST_FOREACH(sampler, &recorder->samplers, link)
		any |= drain_sampler(sampler, &scratch);
	return any;
}

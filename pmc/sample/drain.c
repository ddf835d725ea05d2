/* From the kernel's rings to the lanes and the history. */

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/sample/decode.h"
#include "pmc/sample/state.h"

#include <sys/param.h>
#include <unistd.h>

/* Where one ring's samples go. */
struct outlet {
	struct lane *lane; /* NULL without memory */
	uint64_t max_bytes;
	struct sample_totals *totals;
};

static uint64_t stored_bytes(const struct recorder *recorder)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < recorder->lane_count; i++)
		bytes += recorder->lanes[i]->bytes;
	return bytes;
}

static uint64_t less(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static struct lane *add_lane(struct recorder *recorder, const struct origin *origin, int cpu)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
	struct lane **lanes = array_grow(recorder->lanes, recorder->lane_count, sizeof(*lanes));

	if (!lanes)
		return NULL;
	recorder->lanes = lanes;
	lanes[recorder->lane_count] = lane_create(origin, cpu);
	return lanes[recorder->lane_count] ? lanes[recorder->lane_count++] : NULL;
}

static struct outlet find_outlet(const struct sampler *sampler, int cpu)
{
	struct recorder *recorder = sampler->recorder;
	struct outlet outlet = { .totals = &recorder->totals[sampler->origin.slot] };
	uint64_t taken = 0;

	for (size_t i = 0; i < recorder->lane_count; i++) {
		struct lane *lane = recorder->lanes[i];

		if (lane->cpu == cpu && lane->origin.slot == sampler->origin.slot)
			outlet.lane = lane;
		else if (lane->cpu == cpu)
			taken += lane->bytes;
	}
	if (!outlet.lane)
		outlet.lane = add_lane(recorder, &sampler->origin, cpu);
	if (tracker_is_current(&recorder->tracker)) {
		taken += less(history_bytes(recorder->tracker.history), FREE_HISTORY_BYTES) /
			 recorder->cpu_count;
		outlet.max_bytes = less(recorder->limit, taken);
	}
	recorder_changed(recorder);
	return outlet;
}

static void lose(const struct outlet *outlet, uint64_t count, uint64_t time_ns)
{
	outlet->totals->lost += count;
	if (outlet->lane)
		lane_lose(outlet->lane, count, time_ns);
}

/* The next tick ends a throttle. A task that sleeps first reports that only when it runs again. */
static void note_throttle(struct sampler *sampler, struct station *station,
			  const struct perf_event_header *record)
{
	const uint64_t time_ns = *(const uint64_t *)(const void *)(record + 1);
	struct timespec tick;

	if (station->throttle_ns && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0)
		sampler->throttled_ns +=
			MIN(less(time_ns, station->throttle_ns), (uint64_t)tick.tv_nsec);
	station->throttle_ns = record->type == PERF_RECORD_THROTTLE ? time_ns : 0;
	sampler->throttled |= record->type == PERF_RECORD_THROTTLE || sampler->throttled_ns > 0;
}

static void drain_samples(struct sampler *sampler, struct station *station,
			  struct ring_scratch *scratch)
{
	const struct outlet outlet = find_outlet(sampler, station->cpu);
	const struct perf_event_header *record;
	union sample_buffer buffer;
	const struct sample *sample = &buffer.sample;
	pid_t met = 0;

	while ((record = ring_next(&station->samples, scratch))) {
		outlet.totals->throttled += record->type == PERF_RECORD_THROTTLE;
		station->overflowed |= record->type == PERF_RECORD_LOST;
		if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE)
			note_throttle(sampler, station, record);
		if (record->type != PERF_RECORD_SAMPLE)
			continue;
		if (station->written_off) {
			station->written_off--;
			continue;
		}
		station->accounted++;
		decode_sample(&buffer, record, &sampler->origin.attr);
		station->sample_ns = sample->time_ns;
		if (sample->time_ns < sampler->from_ns || sample->time_ns >= sampler->until_ns)
			continue;
		if (!outlet.lane || !lane_add(outlet.lane, sample, outlet.max_bytes)) {
			lose(&outlet, 1, sample->time_ns);
			continue;
		}
		outlet.totals->samples++;
		outlet.totals->events += sample->period;
		if (sample->pid != met)
			tracker_meet(&sampler->recorder->tracker, sample->pid);
		met = sample->pid;
	}
	station->overflowed |= ring_end(&station->samples);
}

static void lose_unseen(struct sampler *sampler, struct station *station, uint64_t count,
			uint64_t time_ns)
{
	if (!count)
		return;

	const struct outlet outlet = find_outlet(sampler, station->cpu);
	lose(&outlet, count, time_ns);
	station->accounted += count;
}

/* The ring's own LOST records come only with a later sample, so the descriptor is asked. */
void sampler_read_tap(struct sampler *sampler, struct tap *tap)
{
	uint64_t words[5];
	const ssize_t length = read(tap->fd, words, sizeof(words));

	if (length < 16)
		return;

	const uint64_t count = words[0], lost = words[length / 8 - 1];
	lose_unseen(sampler, tap->station, lost - tap->lost, tap->station->sample_ns);
	/* What the kernel dropped may have been a PERF_RECORD_THROTTLE. */
	sampler->throttled |= sampler->on_hardware && lost != tap->lost;
	tap->station->counted += count - tap->count;
	tap->count = count;
	tap->lost = lost;
}

static void read_taps(struct sampler *sampler, bool all)
{
	struct tap *tap;

	for (size_t i = 0; (tap = pairmap_next(&sampler->taps, &i));)
		if (tap->open && (all || tap->station->overflowed))
			sampler_read_tap(sampler, tap);
}

void sampler_read_taps(struct sampler *sampler)
{
	read_taps(sampler, true);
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
	sampler_read_taps(sampler);
	recorder_drain(sampler->recorder);
	for (size_t i = 0; i < sampler->station_count; i++) {
		struct station *station = &sampler->stations[i];

		station->overflowed = false;
		station->throttle_ns = 0;
		if (!samples_each_event(&sampler->origin.attr))
			continue;
		station->written_off = less(station->counted, station->accounted);
		lose_unseen(sampler, station, station->written_off, clock_now_ns());
	}
}

static struct station *earliest_note(const struct recorder *recorder)
{
	const struct sampler *sampler;
	struct station *earliest = NULL;
	uint64_t earliest_ns = NEVER;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; i < sampler->station_count; i++) {
			const uint64_t time_ns = ring_next_time(&sampler->stations[i].notes);

			if (time_ns < earliest_ns) {
				earliest = &sampler->stations[i];
				earliest_ns = time_ns;
			}
		}
	return earliest;
}

static void drain_notes(struct recorder *recorder, struct ring_scratch *scratch)
{
	const struct target *target = recorder_target(recorder);
	struct sampler *sampler;

	recorder->tracker.max_bytes =
		FREE_HISTORY_BYTES +
		less(recorder->limit * recorder->cpu_count, stored_bytes(recorder));
	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; i < sampler->station_count; i++)
			ring_begin(&sampler->stations[i].notes);
	for (struct station *station; (station = earliest_note(recorder));) {
		const uint64_t time_ns = ring_next_time(&station->notes);

		tracker_record(&recorder->tracker, ring_next(&station->notes, scratch));
		if (ring_next_time(&station->notes) == NEVER && ring_end(&station->notes))
			tracker_lose(&recorder->tracker, time_ns);
	}
	if (target)
		tracker_recover(&recorder->tracker, target);
}

static bool drain_sampler(struct sampler *sampler, struct ring_scratch *scratch)
{
	bool any = false, overflowed = false;

	for (size_t i = 0; i < sampler->station_count; i++) {
		struct station *station = &sampler->stations[i];

		if (station->samples.head != station->samples.tail) {
			drain_samples(sampler, station, scratch);
			any = true;
		}
		overflowed |= station->overflowed;
	}
	if (overflowed)
		read_taps(sampler, false);
	return any;
}

/* The samples' batches are taken first, so that every note that they depend on is in. */
bool recorder_drain(struct recorder *recorder)
{
	struct ring_scratch scratch;
	struct sampler *sampler;
	bool any = false;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; !recorder->held && i < sampler->station_count; i++)
			ring_begin(&sampler->stations[i].samples);
	drain_notes(recorder, &scratch);
	LIST_FOREACH(sampler, &recorder->samplers, link)
		any |= drain_sampler(sampler, &scratch);
	return any;
}

#include "pmc/sample/handover.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/sample/collector.h"
#include "pmc/sample/recording.h"
#include "pmc/sample/state.h"

static void transfer_source(struct state_io *io, struct sample_source *source)
{
	STATE(io, source->slot);
	state_require(source->slot < MAX_SLOTS);
	STATE_CHARS(io, source->event);
	state_sparse(io, &source->attr, sizeof(source->attr));
}

static void transfer_descriptors(struct state_io *io, struct sampler *sampler)
{
	struct sample_fd *sample_fd;
	struct sideband_fd *sideband_fd;

	STATE_ARRAY(io, sampler->cpus, sampler->cpu_count);
	for (struct cpu_rings *at = sampler->cpus; at < sampler->cpus + sampler->cpu_count; at++) {
		at->sampler = sampler;
		STATE(io, at->cpu, at->counted, at->dropped);
		ring_transfer(io, &at->samples);
		ring_transfer(io, &at->sidebands);
	}
	/* The counter claims these. */
	for (size_t i = 0; (sample_fd = state_pairmap(io, &sampler->sample_fds, &i));) {
		size_t index = io->loading ? 0 : (size_t)(sample_fd->rings - sampler->cpus);

		STATE(io, sample_fd->open, sample_fd->fd, sample_fd->count, sample_fd->lost, index);
		state_require(index < sampler->cpu_count);
		sample_fd->rings = &sampler->cpus[index];
	}
	for (size_t i = 0; (sideband_fd = state_pairmap(io, &sampler->sideband_fds, &i));) {
		STATE(io, sideband_fd->open);
		if (sideband_fd->open)
			state_fd(io, &sideband_fd->fd);
	}
}

static int watch_rings(struct sampler *sampler, struct error *err)
{
	if (sampler->source.attr.sample_type & PERF_SAMPLE_STACK_USER &&
	    !(sampler->scratch = secret_map(sizeof(*sampler->scratch))))
		return fail_memory(err);
	if (!(sampler->collector = collector_create(sampler, err)))
		return -1;
	for (struct cpu_rings *at = sampler->cpus; at < sampler->cpus + sampler->cpu_count; at++)
		if ((at->samples.page &&
		     collector_watch(sampler->collector, &at->samples, false, err) < 0) ||
		    (at->sidebands.page &&
		     collector_watch(sampler->collector, &at->sidebands, true, err) < 0))
			return -1;
	return 0;
}

void sampler_transfer(struct state_io *io, struct recorder *recorder, struct sampler **pointer)
{
	struct error err;

	if (!STATE_OBJECT(io, *pointer))
		return;
	struct sampler *sampler = *pointer;
	struct caller user = sampler->admission.user;
	bool has_tree = sampler->admission.tree;

	state_require(recorder);
	GUARD(&recorder->lock);
	if (io->loading)
		*sampler = (struct sampler){ .recorder = recorder_ref(recorder),
					     .sample_fds = PAIRMAP_OF(struct sample_fd),
					     .sideband_fds = PAIRMAP_OF(struct sideband_fd) };
	STATE(io, sampler->id, sampler->running, sampler->on_hardware, sampler->from_ns,
	      sampler->until_ns, sampler->ring_bytes, sampler->descriptors, has_tree);
	STATE(io, sampler->filter.from_ns, sampler->filter.until_ns);
	target_transfer(io, &sampler->target);
	descendants_transfer(io, &sampler->descendants);
	caller_transfer(io, &sampler->chooser);
	caller_transfer(io, &user);
	transfer_source(io, &sampler->source);
	transfer_descriptors(io, sampler);
	if (!io->loading)
		return;
	admission_init(&sampler->admission, &user, has_tree ? sampler->descendants : NULL);
	LIST_INSERT_HEAD(&recorder->samplers, sampler, link);
	if (watch_rings(sampler, &err) < 0)
		state_refuse(&err);
}

void recorder_transfer(struct state_io *io, struct recorder **pointer)
{
	bool exists = *pointer;
	struct error err;

	STATE(io, exists);
	if (!exists)
		return;
	if (io->loading && !(*pointer = recorder_create(0, &err)))
		state_refuse(&err);
	struct recorder *recorder = *pointer;
	GUARD(&recorder->lock);
	STATE(io, recorder->limit, recorder->min_limit, recorder->cpu_count);
	if (io->loading)
		recorder->pause = PAUSE_ALL;
}

/* A mapping is urgent, since a deleted program or a container's can be opened only as it runs. */
static bool rings_are_urgent(const struct recorder *recorder)
{
	const struct sampler *sampler;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		for (size_t i = 0; i < sampler->cpu_count; i++) {
			const struct cpu_rings *rings = &sampler->cpus[i];

			if (ring_unread(&rings->sidebands) ||
			    ring_unread(&rings->samples) > rings->samples.size / 8)
				return true;
		}
	return false;
}

static bool is_unwinding(const struct recorder *recorder)
{
	return recorder->backlog.entries && recorder->keeper.running;
}

/* An idle recorder leaves its samples to the successor, or several might never be idle at once. */
static void settle_late(struct recorder *recorder, uint64_t deadline_ns)
{
	const bool has_time = clock_now_ns() < deadline_ns;

	if (has_time && rings_are_urgent(recorder))
		recorder->pause = PAUSE_NONE;
	recorder_drain(recorder);
	keeper_start(recorder);
	if (!has_time || !is_unwinding(recorder))
		recorder->pause = PAUSE_RINGS;
}

bool recorder_settle(struct recorder *recorder, enum settling step, uint64_t deadline_ns)
{
	GUARD(&recorder->lock);
	switch (step) {
	case SETTLE_PRESENT:
		recorder_drain(recorder);
		keeper_await(recorder, deadline_ns);
		break;
	case SETTLE_LATE:
		settle_late(recorder, deadline_ns);
		break;
	case SETTLE_END:
		recorder->pause = PAUSE_ALL;
		backlog_flush(recorder, UINT64_MAX);
		break;
	}
	return is_unwinding(recorder);
}

static void transfer_totals(struct state_io *io, struct sample_totals *totals)
{
	STATE(io, totals->samples, totals->lost, totals->throttled, totals->events, totals->unwound,
	      totals->truncated);
}

/* A ring that no process had mapped has been replaced by an empty one. */
static void transfer_progress(struct state_io *io, struct sampler *sampler)
{
	struct tree_filter *filter = &sampler->filter;

	STATE(io, sampler->throttled, sampler->throttled_ns, filter->events, filter->period,
	      filter->unseen, filter->is_paused);
	/* The events may have been paused since the last save. */
	filter->is_paused |= io->loading && !io->is_final;
	for (struct cpu_rings *at = sampler->cpus; at < sampler->cpus + sampler->cpu_count; at++) {
		STATE(io, at->samples.tail, at->throttle_ns, at->sample_ns, at->accounted,
		      at->presumed_lost, at->recorded_drops);
		if (!io->loading)
			continue;
		ring_begin(&at->samples);
		at->samples.head = at->samples.tail = MIN(at->samples.tail, at->samples.head);
		at->overflowed = sampler->running;
	}
	if (io->is_final) {
		admission_transfer(io, &sampler->admission);
		waits_transfer(io, &sampler->waits, sampler->recorder);
	}
}

static struct sampler *find_sampler(const struct recorder *recorder, uint64_t id)
{
	struct sampler *sampler;

	LIST_FOREACH(sampler, &recorder->samplers, link)
		if (sampler->id == id)
			break;
	return sampler;
}

/* A sampler that an edit had just opened or replaced is not in the bank's record. */
static void skip_progress(struct state_io *io, size_t cpu_count)
{
	struct sampler stray = { .cpus = state_array(io, cpu_count, sizeof(struct cpu_rings)),
				 .cpu_count = cpu_count };

	admission_init(&stray.admission, &stray.chooser, NULL);
	transfer_progress(io, &stray);
	admission_clear(&stray.admission);
	waits_free(&stray.waits);
	free(stray.cpus);
}

static void transfer_samplers(struct state_io *io, struct recorder *recorder)
{
	struct sampler *sampler;

	if (!io->loading) {
		LIST_FOREACH(sampler, &recorder->samplers, link) {
			STATE(io, sampler->id, sampler->cpu_count);
			transfer_progress(io, sampler);
		}
		state_number(io, 0);
		return;
	}
	for (uint64_t id; (id = state_number(io, 0));) {
		const size_t cpu_count = state_number(io, 0);

		if ((sampler = find_sampler(recorder, id)))
			transfer_progress(io, sampler);
		else
			skip_progress(io, cpu_count);
	}
}

static bool is_first_of_slot(const struct recorder *recorder, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (recorder->logs[i]->source.slot == recorder->logs[index]->source.slot)
			return false;
	return true;
}

/* Whatever only the dead daemon had is lost. */
static void count_as_lost(struct recorder *recorder, struct sample_log *log)
{
	const unsigned slot = log->source.slot;
	struct sample_totals *totals = &recorder->totals[slot];
	const struct sample_totals *saved = &recorder->saved[slot];
	const uint64_t all = totals->samples + totals->lost;
	const uint64_t kept = MIN(saved->samples, totals->samples);
	const double share = kept ? (double)kept / (double)totals->samples : 0;

	*totals = (struct sample_totals){ kept, MIN(saved->lost, all - kept), totals->throttled,
					  .events = (uint64_t)((double)totals->events * share) };
	recorder->taken[slot] = *totals;
	if (all > kept + totals->lost)
		sample_log_lose(log, all - kept - totals->lost, recorder->drained_ns);
	totals->lost = all - kept;
}

/* Without samples, one log of each slot is enough. */
static void transfer_logs(struct state_io *io, struct recorder *recorder)
{
	size_t count = 0;

	for (size_t i = 0; i < recorder->log_count; i++)
		count += io->is_final || is_first_of_slot(recorder, i);
	STATE(io, count);
	if (io->loading)
		recorder->logs = state_array(io, recorder->log_count = count, sizeof(void *));
	for (size_t i = 0; i < recorder->log_count; i++) {
		if (!io->loading && !io->is_final && !is_first_of_slot(recorder, i))
			continue;
		struct sample_log empty = { 0 }, *log = io->loading ? &empty : recorder->logs[i];

		transfer_source(io, &log->source);
		STATE(io, log->cpu);
		if (io->loading)
			log = recorder->logs[i] =
				state_allocated(sample_log_create(&log->source, log->cpu));
		const unsigned slot = log->source.slot;
		transfer_totals(io, &recorder->totals[slot]);
		transfer_totals(io, &recorder->saved[slot]);
		if (io->is_final) {
			transfer_totals(io, &recorder->taken[slot]);
			sample_log_transfer(io, log);
		} else if (io->loading) {
			count_as_lost(recorder, log);
		}
	}
}

static void transfer_record(struct state_io *io, void *object)
{
	struct recorder *recorder = object;

	STATE(io, recorder->drained_ns);
	transfer_samplers(io, recorder);
	transfer_logs(io, recorder);
	if (!io->is_final)
		return;
	state_sparse(io, recorder->was_reset, sizeof(recorder->was_reset));
	STATE(io, recorder->programs_ns, recorder->renewed_ns, recorder->renewed_bytes);
	tracker_transfer(io, &recorder->tracker);
	if (io->loading)
		keeper_adopt_queue(recorder);
}

void recorder_save(struct recorder *recorder)
{
	if (recorder->record)
		state_save(RECORD_SAMPLES, recorder->record, transfer_record, recorder);
}

void recorder_transfer_samples(const struct state_io *io, struct recorder *recorder)
{
	if (!recorder)
		return;
	GUARD(&recorder->lock);
	recorder->record = io->id;
	if (!io->loading) {
		recorder_save(recorder);
		return;
	}
	const struct sampler *sampler = recorder_sampler(recorder);
	struct tracker *tracker = &recorder->tracker;
	if (sampler)
		tracker_begin(tracker, sampler->target, &sampler->chooser, 0);
	state_load(RECORD_SAMPLES, io->id, transfer_record, recorder);
	/* /proc then stands for the time from the oldest sample that is still in the rings. */
	if (!tracker->history)
		tracker->since_ns = MAX(recorder->drained_ns, SETTLING_NS + 1) - SETTLING_NS;
	tracker->scanned = tracker->needs_rescan = sampler;
	recorder_changed(recorder);
}

void recorder_resume(struct recorder *recorder)
{
	struct sampler *sampler;

	if (!recorder)
		return;
	pthread_mutex_lock(&recorder->lock);
	recorder->pause = PAUSE_NONE;
	recorder_save(recorder);
	LIST_FOREACH(sampler, &recorder->samplers, link)
		sampler_reconnect(sampler);
	recorder_drain(recorder);
	pthread_mutex_unlock(&recorder->lock);
	/* Nothing edits the bank yet. */
	LIST_FOREACH(sampler, &recorder->samplers, link)
		if (sampler->running)
			sampler_admit(sampler);
}

void recorder_drop_record(struct recorder *recorder)
{
	if (!recorder)
		return;
	GUARD(&recorder->lock);
	state_drop(RECORD_SAMPLES, recorder->record);
	recorder->record = 0;
}

void recorder_note_saved(struct recorder *recorder, unsigned slot, uint64_t samples, uint64_t lost)
{
	GUARD(&recorder->lock);
	const struct sample_totals *taken = &recorder->taken[slot];
	struct sample_totals *saved = &recorder->saved[slot];
	const struct sample_totals now = { taken->samples - MIN(samples, taken->samples),
					   .lost = taken->lost - MIN(lost, taken->lost) };

	if (now.samples == saved->samples && now.lost == saved->lost)
		return;
	*saved = now;
	if (!recorder->pause)
		recorder_save(recorder);
}

bool recorder_has_saved(struct recorder *recorder, unsigned slot)
{
	GUARD(&recorder->lock);
	return recorder->saved[slot].samples > 0;
}

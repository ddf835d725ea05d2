/* The recorder's lifetime, totals and snapshots. Most functions drain the rings first. */

#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/sample/recording.h"
#include "pmc/sample/state.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

/* How late a sample can arrive: a vCPU can be preempted between its timestamp and the ring. */
#define SETTLING_NS (50 * NS_PER_MS)

struct recorder *recorder_create(uint64_t bytes_per_cpu, struct error *err)
{
	struct recorder *recorder = allocate(sizeof(*recorder), err);

	if (!recorder)
		return NULL;
	*recorder =
		(struct recorder){ 1, PTHREAD_MUTEX_INITIALIZER, bytes_per_cpu, .cpu_count = 1 };
	tracker_init(&recorder->tracker);
	keeper_init(&recorder->keeper);
	return recorder;
}

struct recorder *recorder_ref(struct recorder *recorder)
{
	if (recorder)
		recorder->references++;
	return recorder;
}

void recorder_clear_history(struct recorder *recorder)
{
	keeper_clear(&recorder->keeper);
	tracker_clear(&recorder->tracker);
}

void recorder_unref(struct recorder *recorder)
{
	if (!recorder || --recorder->references)
		return;
	backlog_flush(recorder, UINT64_MAX);
	for (size_t i = 0; i < recorder->log_count; i++)
		sample_log_unref(recorder->logs[i]);
	free(recorder->logs);
	recorder_clear_history(recorder);
	keeper_destroy(&recorder->keeper);
	pthread_mutex_destroy(&recorder->lock);
	free(recorder);
}

static void lock_and_drain(struct recorder *recorder)
{
	pthread_mutex_lock(&recorder->lock);
	recorder_drain(recorder);
}

/* For one slot, or all with MAX_SLOTS. A kernel can drop samples although the ring has room. */
static void lock_and_count_losses(struct recorder *recorder, unsigned slot)
{
	struct sampler *sampler;

	lock_and_drain(recorder);
	LIST_FOREACH(sampler, &recorder->samplers, link)
		if (sampler->running && (slot == MAX_SLOTS || slot == sampler->source.slot))
			sampler_read_sample_fds(sampler, true);
}

void recorder_set_limit(struct recorder *recorder, uint64_t bytes_per_cpu)
{
	lock_and_drain(recorder);
	recorder->limit = bytes_per_cpu;
	pthread_mutex_unlock(&recorder->lock);
}

void recorder_hold_samples(struct recorder *recorder, bool held)
{
	GUARD(&recorder->lock);
	recorder->held = held;
	/* The collector may have consumed its edge-triggered wake-up while samples were held. */
	recorder_drain(recorder);
}

void recorder_expect_restart(struct recorder *recorder, bool expected)
{
	GUARD(&recorder->lock);
	recorder->restarting = expected;
}

void recorder_reset(struct recorder *recorder, unsigned slot)
{
	size_t kept = 0;

	lock_and_drain(recorder);
	for (size_t i = 0; i < recorder->log_count; i++)
		if (recorder->logs[i]->source.slot == slot) {
			backlog_drop(recorder, recorder->logs[i]);
			sample_log_unref(recorder->logs[i]);
		} else {
			recorder->logs[kept++] = recorder->logs[i];
		}
	backlog_flush(recorder, 0);
	recorder->log_count = kept;
	if (kept == 0)
		recorder_clear_history(recorder);
	recorder->totals[slot] = (struct sample_totals){ 0 };
	recorder_changed(recorder);
	pthread_mutex_unlock(&recorder->lock);
}

struct sample_totals recorder_totals(struct recorder *recorder, unsigned slot)
{
	lock_and_count_losses(recorder, slot);
	const struct sample_totals totals = recorder->totals[slot];
	pthread_mutex_unlock(&recorder->lock);
	return totals;
}

bool recorder_has_slot(struct recorder *recorder, unsigned slot)
{
	GUARD(&recorder->lock);
	bool found = recorder->totals[slot].lost > 0;
	for (size_t i = 0; i < recorder->log_count; i++)
		found |= recorder->logs[i]->source.slot == slot;
	return found;
}

bool recorder_is_empty(struct recorder *recorder)
{
	GUARD(&recorder->lock);
	return !recorder->log_count && LIST_EMPTY(&recorder->samplers);
}

uint64_t recorder_version(struct recorder *recorder)
{
	if (!recorder)
		return 0;
	lock_and_count_losses(recorder, MAX_SLOTS);
	const struct history *history = recorder->tracker.history;
	const uint64_t version =
		hash_pair(recorder->version, history ? history->incomplete_loads : 0);
	pthread_mutex_unlock(&recorder->lock);
	return version;
}

/* A task's descriptor reports POLLHUP once it and all that inherited the event have exited. */
static bool has_tasks(const struct sampler *sampler)
{
	const struct sample_fd *sample_fd;

	if (sampler->target->kind != TARGET_PROCESS || !target_has_ended(sampler->target))
		return true;
	for (size_t i = 0; (sample_fd = pairmap_next(&sampler->sample_fds, &i));) {
		struct pollfd hangup = { .fd = sample_fd->fd };

		if (sample_fd->open && poll(&hangup, 1, 0) <= 0)
			return true;
	}
	return false;
}

bool recorder_is_live(struct recorder *recorder)
{
	const struct sampler *sampler;
	bool live = false;

	if (!recorder)
		return false;
	GUARD(&recorder->lock);
	LIST_FOREACH(sampler, &recorder->samplers, link)
		live = live || (sampler->running && has_tasks(sampler));
	/* poll() clears the ring's pending wake-up, so the collector may not see it. */
	recorder_drain(recorder);
	live |= recorder->restarting;
	return live;
}

int recorder_snapshot(struct recorder *recorder, struct recording *recording, struct error *err)
{
	*recording = (struct recording){ 0 };
	if (!recorder)
		return 0;
	GUARD(&recorder->lock);
	recording->settled_ns = clock_now_ns() - SETTLING_NS;
	recorder_drain(recorder);
	keeper_await(recorder);
	recording->spans = calloc(recorder->log_count + 1, sizeof(*recording->spans));
	if (!recording->spans)
		return fail_memory(err);
	for (size_t i = 0; i < recorder->log_count; i++) {
		recording->spans[recording->span_count++] = sample_log_span(recorder->logs[i]);
		recording->totals.samples += recording->spans[i].samples;
	}
	if (recorder->backlog.entries)
		recording->settled_ns = MIN(recording->settled_ns, recorder->backlog.oldest_ns - 1);
	recording->history = history_ref(recorder->tracker.history);
	recording->sideband_count = recording->history ? recording->history->count : 0;
	for (size_t i = 0; i < MAX_SLOTS; i++) {
		recording->totals.lost += recorder->totals[i].lost;
		recording->totals.throttled += recorder->totals[i].throttled;
		recording->totals.unwound += recorder->totals[i].unwound;
		recording->totals.truncated += recorder->totals[i].truncated;
	}
	return 0;
}

void recording_free(struct recording *recording)
{
	for (size_t i = 0; i < recording->span_count; i++)
		sample_log_unref(recording->spans[i].log);
	free(recording->spans);
	history_unref(recording->history);
	*recording = (struct recording){ 0 };
}

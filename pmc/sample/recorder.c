/* The recorder's lifetime, totals and snapshots. Most functions drain the rings first. */

#include "pmc/base/clock.h"
#include "pmc/base/heap.h"
#include "pmc/base/thread.h"
#include "pmc/sample/recording.h"
#include "pmc/sample/state.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Under a consumer, a history is started anew when it is this old, or has grown by this much. */
#define RENEW_NS (3600 * NS_PER_S)
#define RENEW_BYTES (UINT64_C(4) << 20)

struct recorder *recorder_create(uint64_t bytes_per_cpu, struct error *err)
{
	struct recorder *recorder = allocate(sizeof(*recorder), err);

	if (!recorder)
		return NULL;
	*recorder =
		(struct recorder){ 1, PTHREAD_MUTEX_INITIALIZER, bytes_per_cpu, .cpu_count = 1 };
	tracker_init(&recorder->tracker);
	keeper_init(&recorder->keeper);
	recorder->renewed_ns = recorder->programs_ns = clock_now_ns();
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
	if (recorder->tracker.history)
		heap_trim_soon();
	recorder->renewed_ns = recorder->programs_ns = clock_now_ns();
	recorder->renewed_bytes = 0;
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
			backlog_redirect(recorder, recorder->logs[i], NULL);
			sample_log_unref(recorder->logs[i]);
		} else {
			recorder->logs[kept++] = recorder->logs[i];
		}
	backlog_flush(recorder, 0);
	recorder->log_count = kept;
	if (kept == 0)
		recorder_clear_history(recorder);
	recorder->totals[slot] = recorder->taken[slot] = recorder->saved[slot] =
		(struct sample_totals){ 0 };
	recorder->was_reset[slot] = true;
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

uint64_t recorder_taken_samples(struct recorder *recorder, unsigned slot)
{
	GUARD(&recorder->lock);
	return recorder->taken[slot].samples;
}

bool recorder_has_slot(struct recorder *recorder, unsigned slot)
{
	GUARD(&recorder->lock);
	bool found = recorder->totals[slot].lost > 0;
	for (size_t i = 0; i < recorder->log_count; i++)
		found |= recorder->logs[i]->source.slot == slot;
	return found;
}

bool recorder_has_samples(struct recorder *recorder)
{
	if (!recorder)
		return false;
	lock_and_drain(recorder);
	bool found = recorder->backlog.entries;
	for (size_t i = 0; i < recorder->log_count; i++)
		found |= recorder->logs[i]->now.samples > 0;
	for (size_t i = 0; i < MAX_SLOTS; i++)
		found |= recorder->totals[i].lost > recorder->taken[i].lost;
	pthread_mutex_unlock(&recorder->lock);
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
	if (sampler->admission.tree)
		return admission_has_threads(&sampler->admission);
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

static int snapshot(struct recorder *recorder, struct recording *recording, struct error *err)
{
	*recording = (struct recording){ .settled_ns = clock_now_ns() - SETTLING_NS };
	recorder_drain(recorder);
	keeper_await(recorder, NEVER);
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
		recording->totals.lost += recorder->totals[i].lost - recorder->taken[i].lost;
		recording->totals.throttled +=
			recorder->totals[i].throttled - recorder->taken[i].throttled;
		recording->totals.unwound +=
			recorder->totals[i].unwound - recorder->taken[i].unwound;
		recording->totals.truncated +=
			recorder->totals[i].truncated - recorder->taken[i].truncated;
	}
	return 0;
}

int recorder_snapshot(struct recorder *recorder, struct recording *recording, struct error *err)
{
	*recording = (struct recording){ 0 };
	if (!recorder)
		return 0;
	GUARD(&recorder->lock);
	const int result = snapshot(recorder, recording, err);
	recorder->programs_ns = 0;
	return result;
}

/* Gives each slot and CPU an empty log. Samples that wait to be unwound will go there. */
static bool replace_logs(struct recorder *recorder)
{
	struct sample_log **logs = calloc(recorder->log_count + 1, sizeof(struct sample_log *));
	size_t count = 0;

	while (logs && count < recorder->log_count &&
	       (logs[count] = sample_log_create(&recorder->logs[count]->source,
						recorder->logs[count]->cpu)))
		count++;
	const bool made = logs && count == recorder->log_count;
	for (size_t i = 0; i < count; i++) {
		if (made)
			backlog_redirect(recorder, recorder->logs[i], logs[i]);
		sample_log_unref(made ? recorder->logs[i] : logs[i]);
		if (made)
			recorder->logs[i] = logs[i];
	}
	free(logs);
	if (made)
		memcpy(recorder->taken, recorder->totals, sizeof(recorder->taken));
	return made;
}

void recorder_set_consumer(struct recorder *recorder, struct timer *timer, uint64_t min_bytes)
{
	GUARD(&recorder->lock);
	if (!timer) {
		recorder_drain(recorder);
		replace_logs(recorder);
		memcpy(recorder->saved, recorder->taken, sizeof(recorder->saved));
		recorder_changed(recorder);
	}
	recorder->consumer = timer;
	recorder->tracker.is_always_on = timer;
	recorder->min_limit = min_bytes;
}

bool recorder_history_is_large(const struct recorder *recorder)
{
	const struct history *history = recorder->tracker.history;

	return history &&
	       history_bytes(history) >
		       MIN(recorder->renewed_bytes, 2 * RENEW_BYTES) + RENEW_BYTES &&
	       clock_now_ns() > recorder->renewed_ns + NS_PER_S;
}

/* Reading programs again is the main cost of a new history, so it inherits them while they are few.
 */
static bool keeps_programs(const struct recorder *recorder)
{
	const struct dsos *dsos = &recorder->tracker.history->dsos;
	const uint64_t max_bytes =
		recorder->tracker.chooser.privileged ? MAX_KEPT_BYTES : USER_SYMBOL_BYTES;

	return recorder->programs_ns && clock_now_ns() < recorder->programs_ns + RENEW_NS &&
	       !recorder->keeper.running && dsos->bytes < RENEW_BYTES / 2 &&
	       dsos->handles < MAX_HANDLES_FOR_FILES / 2 &&
	       dsos->charge.amounts[RESOURCE_PROGRAM_BYTES] < max_bytes / 4;
}

/*
 * The logs must be empty. The samples that are in the rings by now are named from a scan of /proc,
 * which therefore counts from the last drain on.
 */
static bool renew_history(struct recorder *recorder)
{
	struct tracker *tracker = &recorder->tracker;
	const struct target *target = recorder_target(recorder);

	if (!tracker->history || recorder->backlog.entries || recorder->held ||
	    (target && !recorder_history_is_large(recorder) &&
	     clock_now_ns() < recorder->renewed_ns + RENEW_NS))
		return false;
	/* The keeper soon finishes, and the programs then need not be read again. */
	if (target && recorder->keeper.running &&
	    history_bytes(tracker->history) < recorder->renewed_bytes + 2 * RENEW_BYTES)
		return false;
	struct history *heir =
		target && keeps_programs(recorder) ? history_bequeath(tracker->history) : NULL;
	if (heir) {
		tracker_clear(tracker);
		tracker->history = heir;
		recorder->renewed_ns = clock_now_ns();
	} else {
		recorder_clear_history(recorder);
	}
	if (!target)
		return true;
	tracker->since_ns = recorder->drained_ns - SETTLING_NS;
	tracker->scanned = tracker->needs_rescan = true;
	tracker->rescan_ns = 0;
	tracker_rescan(tracker, target);
	recorder->renewed_bytes = tracker->history ? history_bytes(tracker->history) : 0;
	return true;
}

int recorder_take(struct recorder *recorder, struct recording *recording, bool was_reset[MAX_SLOTS],
		  bool *is_renewed, struct error *err)
{
	lock_and_count_losses(recorder, MAX_SLOTS);
	int result = snapshot(recorder, recording, err);
	if (result == 0 && !replace_logs(recorder)) {
		recording_free(recording);
		result = fail_memory(err);
	}
	if (result == 0) {
		memcpy(was_reset, recorder->was_reset, sizeof(recorder->was_reset));
		memset(recorder->was_reset, 0, sizeof(recorder->was_reset));
		*is_renewed = renew_history(recorder) && !recording->history->heir;
	}
	pthread_mutex_unlock(&recorder->lock);
	return result;
}

void recording_free(struct recording *recording)
{
	for (size_t i = 0; i < recording->span_count; i++)
		sample_log_unref(recording->spans[i].log);
	free(recording->spans);
	history_unref(recording->history);
	*recording = (struct recording){ 0 };
}

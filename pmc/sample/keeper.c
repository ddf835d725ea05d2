#include "pmc/sample/keeper.h"

#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/sample/dso_file.h"
#include "pmc/sample/state.h"

#include <sys/param.h>

#define JIT_REVIEW_NS (200 * NS_PER_MS)
#define BROKEN_NS (60 * NS_PER_S)
/* File times come from a coarse clock, so a change can seem up to a tick older than it is. */
#define TICK_NS (10 * NS_PER_MS)

void keeper_init(struct keeper *keeper)
{
	*keeper = (struct keeper){ .progress = PTHREAD_COND_INITIALIZER };
}

static struct dso *dequeue(struct keeper *keeper)
{
	struct dso *dso = keeper->first;

	if (dso)
		keeper->first = dso->next_queued;
	return dso;
}

void keeper_clear(struct keeper *keeper)
{
	while (dequeue(keeper))
		keeper->done++;
	pthread_cond_broadcast(&keeper->progress);
}

void keeper_destroy(struct keeper *keeper)
{
	pthread_cond_destroy(&keeper->progress);
}

static void enqueue(struct keeper *keeper, struct dso *dso)
{
	dso->is_queued = true;
	dso->next_queued = NULL;
	*(keeper->first ? &keeper->last->next_queued : &keeper->first) = dso;
	keeper->last = dso;
	keeper->queued++;
}

/* Without a stamp, one dso stands for every version of the file, so none can be kept for it. */
static bool can_be_kept(const struct dso *dso)
{
	return dso->kind == DSO_VDSO || (dso->kind == DSO_FILE && dso->stamp.changed_ns);
}

static void note_range(struct recorder *recorder, const struct map_range *range,
		       const struct sample *sample)
{
	const struct mapping *mapping = range->mapping;
	struct dsos *dsos = &recorder->tracker.history->dsos;
	const bool is_jit = mapping->dso->kind == DSO_JIT;
	struct dso *dso = (struct dso *)(is_jit && range->heir ? range->heir : mapping->dso);

	dso->sampled_ns = MAX(dso->sampled_ns, sample->time_ns);
	if (dso->is_queued || sample->time_ns < dso->due_ns)
		return;
	if (is_jit) {
		dsos_review_jit(dsos, dso, sample->pid);
		dso->due_ns = clock_now_ns() + JIT_REVIEW_NS;
	} else if (can_be_kept(dso)) {
		if (dso->kind == DSO_FILE)
			dsos_hold_interim(dsos, dso, sample->pid, mapping->start, mapping->end);
		enqueue(&recorder->keeper, dso);
	}
}

void keeper_note_sample(struct recorder *recorder, const struct sample *sample)
{
	struct tracker *tracker = &recorder->tracker;
	const space_id space = sample->kernel_depth < sample->depth
				       ? tracker_space(tracker, sample->pid, sample->time_ns)
				       : 0;
	struct map_range range = { 0 };

	for (unsigned i = sample->kernel_depth; space && i < sample->depth; i++) {
		const uint64_t address = sample_address(sample, i);

		if (address >= range.start && address < range.end)
			continue;
		range = replay_find(tracker->replay, space, address);
		if (range.mapping && !range.mapping->dso->kept)
			note_range(recorder, &range, sample);
	}
}

/* A mapping shows a file's present contents, so a sample since its last change vouches for those.
 */
static bool was_sampled(const struct dso_file *file, const struct dso *dso)
{
	return file->since_ns == 0 ||
	       file->since_ns < dso->sampled_ns + clock_wall_offset_ns() - TICK_NS;
}

/* After a failure, later samples bring further attempts, at ever longer intervals. */
static void keep_file(struct recorder *recorder, struct dso *dso)
{
	struct history *history = history_ref(recorder->tracker.history);
	const struct caller chooser = recorder->tracker.chooser;
	const struct dso_request request = { history,
					     dso,
					     &chooser,
					     chooser.privileged ? MAX_KEPT_BYTES
								: USER_SYMBOL_BYTES,
					     .interim = dsos_take_interim(&history->dsos, dso),
					     .in_background = true };
	struct dso_file file;
	struct error err;

	pthread_mutex_unlock(&recorder->lock);
	int result = dso_file_read(&file, &request, &err);
	pthread_mutex_lock(&recorder->lock);

	if (result == 0 && was_sampled(&file, dso)) {
		dso->is_public = file.is_public;
		result = dsos_keep(&history->dsos, dso, &file.binary, payer(&chooser), &err);
	}
	binary_free(&file.binary);
	dso->is_queued = false;
	dso->due_ns = clock_now_ns() + (NS_PER_S << MIN(dso->attempts, 12));
	dso->attempts++;
	if (file.broken)
		dso->due_ns = dso->broken_until_ns = MAX(dso->due_ns, clock_now_ns() + BROKEN_NS);

	pthread_mutex_unlock(&recorder->lock);
	if (result < 0)
		dso_file_report(chooser.uid, dso->path, &err);
	history_unref(history);
	pthread_mutex_lock(&recorder->lock);
}

static void *run(void *argument)
{
	struct recorder *recorder = argument;
	struct keeper *keeper = &recorder->keeper;

	pthread_mutex_lock(&recorder->lock);
	for (struct dso *dso; (dso = dequeue(keeper));) {
		keep_file(recorder, dso);
		keeper->done++;
		pthread_cond_broadcast(&keeper->progress);
	}
	keeper->running = false;
	pthread_mutex_unlock(&recorder->lock);
	recorder_unref(recorder);
	return NULL;
}

/* The thread is not joined, so that removing a bank never waits for a file. */
void keeper_start(struct recorder *recorder)
{
	struct keeper *keeper = &recorder->keeper;
	pthread_t thread;

	if (keeper->running || !keeper->first || thread_start(&thread, run, recorder) != 0)
		return;
	recorder_ref(recorder);
	keeper->running = true;
	pthread_detach(thread);
}

void keeper_await(struct recorder *recorder)
{
	struct keeper *keeper = &recorder->keeper;
	const uint64_t queued = keeper->queued;
	const struct timespec limit =
		clock_timespec(clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S);

	while (keeper->running && keeper->done < queued) {
		thread_expect_delay();
		if (pthread_cond_clockwait(&keeper->progress, &recorder->lock, CLOCK_MONOTONIC,
					   &limit) != 0)
			break;
	}
}

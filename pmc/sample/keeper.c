#include "pmc/sample/keeper.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/sample/dso_file.h"
#include "pmc/sample/state.h"

#include <sys/param.h>

#define JIT_REVIEW_NS (200 * NS_PER_MS)
#define BROKEN_NS (60 * NS_PER_S)
/* A flush looks at the whole backlog. */
#define STEPS_PER_FLUSH 16
/* Under `history`, which stays on, the rules that samples lack are gathered for this long. */
#define GATHER_NS NS_PER_S
#define GATHER_BYTES (UINT64_C(1) << 20)
/* File times come from a coarse clock, so a change can seem up to a tick older than it is. */
#define TICK_NS (10 * NS_PER_MS)

void keeper_init(struct keeper *keeper)
{
	*keeper = (struct keeper){ .progress = PTHREAD_COND_INITIALIZER, .forker = PARSER_CLOSED };
	rule_cache_init(&keeper->rules);
	cfi_reader_init(&keeper->cfi, &keeper->forker);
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
	rule_cache_clear(&keeper->rules);
	keeper->clears++;
	keeper->known.history = NULL;
	pthread_cond_broadcast(&keeper->progress);
}

void keeper_destroy(struct keeper *keeper)
{
	cfi_reader_close(&keeper->cfi);
	parser_close(&keeper->forker);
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

void keeper_adopt_queue(struct recorder *recorder)
{
	const struct history *history = recorder->tracker.history;

	for (size_t i = 0; history && i < history->dsos.count; i++)
		if (history->dsos.list[i]->is_queued)
			enqueue(&recorder->keeper, history->dsos.list[i]);
}

/* Without a stamp, one dso stands for every version of the file, so none can be kept for it. */
static bool can_be_kept(const struct dso *dso)
{
	return dso->kind == DSO_VDSO || (dso->kind == DSO_FILE && dso->stamp.changed_ns);
}

void keeper_note_range(struct recorder *recorder, const struct map_range *range,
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

static struct kept_ranges *find_space(struct recorder *recorder, const struct sample *sample)
{
	struct tracker *tracker = &recorder->tracker;
	struct kept_ranges *known = &recorder->keeper.known;

	if (known->history == tracker->history &&
	    known->sideband_count == tracker->history->count && known->pid == sample->pid &&
	    known->from_ns <= sample->time_ns)
		return known;
	const space_id space = tracker_space(tracker, sample->pid, sample->time_ns);
	const bool is_latest = space && space == replay_space(tracker->replay, sample->pid);
	*known = (struct kept_ranges){ tracker->history, tracker->history->count, sample->pid,
				       is_latest ? sample->time_ns : NEVER, .space = space };
	return known;
}

static bool is_kept(const struct kept_ranges *known, uint64_t address)
{
	bool found = false;

	for (size_t i = 0; i < ARRAY_LEN(known->ranges); i++)
		found |= address >= known->ranges[i].start && address < known->ranges[i].end;
	return found;
}

void keeper_note_sample(struct recorder *recorder, const struct sample *sample)
{
	if (sample->kernel_depth == sample->depth || !recorder->tracker.history)
		return;

	struct kept_ranges *known = find_space(recorder, sample);
	struct map_range range = { 0 };
	for (unsigned i = sample->kernel_depth; known->space && i < sample->depth; i++) {
		const uint64_t address = sample_address(sample, i);

		if ((address >= range.start && address < range.end) || is_kept(known, address))
			continue;
		range = replay_find(recorder->tracker.replay, known->space, address);
		if (range.mapping && range.mapping->dso->kept)
			known->ranges[known->next++ % ARRAY_LEN(known->ranges)] = range;
		else if (range.mapping)
			keeper_note_range(recorder, &range, sample);
	}
}

/* Whether the contents that were read are those that ran: they were sampled since they changed. */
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
					     .interim = dsos_copy_interim(&history->dsos, dso),
					     .for_keeper = true,
					     .forker = &recorder->keeper.forker };
	struct dso_file file;
	struct error err;

	pthread_mutex_unlock(&recorder->lock);
	int result = dso_file_read(&file, &request, &err);
	pthread_mutex_lock(&recorder->lock);

	/* The chooser differs for a moment while the target changes. */
	if (result == 0 && chooser.uid == dso->chooser && was_sampled(&file, dso)) {
		dso->is_public = file.is_public;
		result = dsos_keep(&history->dsos, dso, &file.binary, payer(&chooser), &err);
	}
	binary_free(&file.binary);
	/* A successor that found the file still queued reads it by this handle. */
	if (recorder->pause != PAUSE_ALL)
		dsos_drop_interim(&history->dsos, dso);
	dso->is_queued = false;
	dso->due_ns = clock_now_ns() + (NS_PER_S << MIN(dso->attempts, 12));
	dso->attempts++;
	if (file.broken)
		dso->broken_until_ns = dso->due_ns = MAX(dso->due_ns, clock_now_ns() + BROKEN_NS);

	pthread_mutex_unlock(&recorder->lock);
	if (result < 0)
		dso_file_report(chooser.uid, "symbols", dso->path, &err);
	history_unref(history);
	pthread_mutex_lock(&recorder->lock);
}

/* The history holds the binary meanwhile, even if the recorder drops it. */
static void read_rules(struct recorder *recorder)
{
	struct keeper *keeper = &recorder->keeper;
	struct history *history = history_ref(recorder->tracker.history);
	const struct caller chooser = recorder->tracker.chooser;
	struct cfi_request request;
	struct cfi_block blocks[MAX_CFI_BATCH];
	struct error err;
	const struct dso *dso = rule_cache_next(&keeper->rules, &request);

	keeper->cfi_clears = keeper->clears;
	pthread_mutex_unlock(&recorder->lock);
	const bool failed =
		cfi_read(&keeper->cfi, dso->kept, &request, blocks, ~chooser.uid,
			 chooser.privileged ? MAX_KEPT_BYTES : USER_SYMBOL_BYTES, &err) < 0;
	if (failed)
		dso_file_report(chooser.uid, "unwind tables", dso->path, &err);
	history_unref(history);
	pthread_mutex_lock(&recorder->lock);

	if (keeper->cfi_clears != keeper->clears)
		for (size_t i = 0; !failed && i < request.count; i++)
			free(blocks[i].rules);
	else if (failed)
		rule_cache_fail(&keeper->rules, dso,
				clock_now_ns() + (is_shortage(err.code) ? NS_PER_S : BROKEN_NS));
	else
		rule_cache_add(&keeper->rules, dso, &request, blocks,
			       chooser.privileged ? ROOT_UNWIND_BYTES : USER_UNWIND_BYTES);
}

static bool is_finished(const struct recorder *recorder)
{
	return !recorder_target(recorder) && !recorder->backlog.entries;
}

/* Whether the parser of rules has files of an old history, or nothing more will be unwound. */
static bool cfi_is_spent(const struct recorder *recorder)
{
	const struct keeper *keeper = &recorder->keeper;

	return keeper->cfi.parser.pid &&
	       (keeper->cfi_clears != keeper->clears || is_finished(recorder));
}

static bool has_work(const struct recorder *recorder)
{
	if (recorder->pause == PAUSE_ALL)
		return false;
	return recorder->keeper.first || recorder->keeper.rules.wanted_count ||
	       cfi_is_spent(recorder) || (recorder->keeper.forker.pid && is_finished(recorder));
}

bool keeper_release_interims(struct recorder *recorder)
{
	return recorder->tracker.history && !recorder->backlog.entries && !recorder->pause &&
	       dsos_release_interims(&recorder->tracker.history->dsos, recorder->drained_ns);
}

static void work(struct recorder *recorder)
{
	struct keeper *keeper = &recorder->keeper;

	if (cfi_is_spent(recorder)) {
		rule_cache_clear(&keeper->rules);
		pthread_mutex_unlock(&recorder->lock);
		cfi_reader_close(&keeper->cfi);
		pthread_mutex_lock(&recorder->lock);
	} else if (keeper->rules.wanted_count) {
		read_rules(recorder);
	} else if (keeper->first) {
		keep_file(recorder, dequeue(keeper));
		keeper->done++;
	} else {
		pthread_mutex_unlock(&recorder->lock);
		parser_close(&keeper->forker);
		pthread_mutex_lock(&recorder->lock);
	}
}

static void *run(void *argument)
{
	struct recorder *recorder = argument;

	pthread_mutex_lock(&recorder->lock);
	/* With the last reference, the bank has gone. */
	for (unsigned step = 1; recorder->references > 1 && has_work(recorder); step++) {
		work(recorder);
		if (step % STEPS_PER_FLUSH == 0 || !has_work(recorder))
			backlog_flush(recorder, 0);
		keeper_release_interims(recorder);
		pthread_cond_broadcast(&recorder->keeper.progress);
	}
	recorder->keeper.running = false;
	pthread_mutex_unlock(&recorder->lock);
	recorder_unref(recorder);
	return NULL;
}

/* The thread is not joined, so that removing a bank never waits for a file. */
void keeper_start(struct recorder *recorder)
{
	struct keeper *keeper = &recorder->keeper;
	pthread_t thread;

	if (keeper->running || !has_work(recorder) || thread_start(&thread, run, recorder) != 0)
		return;
	recorder_ref(recorder);
	keeper->running = true;
	pthread_detach(thread);
}

bool keeper_start_when_due(struct recorder *recorder)
{
	const struct sample_backlog *backlog = &recorder->backlog;

	if (recorder->consumer && !recorder->keeper.first && backlog->entries &&
	    backlog->tail < GATHER_BYTES && clock_now_ns() < backlog->oldest_ns + GATHER_NS)
		return true;
	keeper_start(recorder);
	return false;
}

void keeper_await(struct recorder *recorder, uint64_t deadline_ns)
{
	struct keeper *keeper = &recorder->keeper;
	const uint64_t queued = keeper->queued, added = recorder->backlog.added;
	const uint64_t began_ns = clock_now_ns();

	keeper_start(recorder);
	while (keeper->running && (keeper->done < queued || recorder->backlog.removed < added)) {
		/* A reader can find names by itself, but a stack that is cut short stays so. */
		const uint64_t limit_s =
			recorder->backlog.removed < added ? MAX_UNWIND_WAIT_S : CALLER_TIME_LIMIT_S;
		const struct timespec limit =
			clock_timespec(MIN(began_ns + limit_s * NS_PER_S, deadline_ns));

		thread_expect_delay();
		if (pthread_cond_clockwait(&keeper->progress, &recorder->lock, CLOCK_MONOTONIC,
					   &limit) != 0)
			break;
	}
	backlog_flush(recorder, added);
}

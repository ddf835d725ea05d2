#include "fs/profile/archive_state.h"
#include "fs/profile/fold.h"
#include "pmc/base/array.h"
#include "pmc/base/heap.h"
#include "pmc/base/thread.h"
#include "pmc/sample/handover.h"

#include <sys/param.h>

/* Between folds. A longer time would save work, but a JIT's map may go with its process. */
#define FOLD_NS (5 * NS_PER_S)

enum {
	/* A period whose tree outgrows this is closed early. It is under MAX_CALLS frames. */
	ROOT_OPEN_BYTES = 12 << 20,
	USER_OPEN_BYTES = 2 << 20,
};

static void discard_period(struct archive *archive, struct period *period)
{
	const struct packed_tree *tree = period->tree;

	for (const struct packed_slot *at = tree->slots; at < tree->slots + tree->slot_count; at++)
		archive->expired[at->slot.number] += at->is_dropped ? 0 : at->slot.samples;
	period_unref(period);
}

static void remove_periods(struct archive *archive, size_t first, size_t count)
{
	struct dir *dir = archive->dir;

	if (!count)
		return;
	GUARD(&dir->lock);
	for (size_t i = first; i < first + count; i++) {
		archive->bytes -= period_bytes(dir->periods[i]);
		discard_period(archive, dir->periods[i]);
	}
	dir->period_count -= count;
	memmove(dir->periods + first, dir->periods + first + count,
		(dir->period_count - first) * sizeof(struct period *));
	archive->removals++;
	archive->has_changed = true;
}

/* The newest period stays, whatever its size. */
static void expire(struct archive *archive)
{
	const struct dir *dir = archive->dir;
	const time_t keep = (time_t)(archive->options.keep_ns / NS_PER_S);
	uint64_t bytes = archive->bytes;
	size_t count = 0;

	for (; count + 1 < dir->period_count; bytes -= period_bytes(dir->periods[count++])) {
		if (dir->periods[count]->began + keep <= dir->periods[dir->period_count - 1]->began)
			continue;
		if (bytes <= archive->options.max_bytes && dir->period_count - count <= MAX_PERIODS)
			break;
		archive->crowded_out++;
	}
	remove_periods(archive, 0, count);
}

/* Takes over the period. At its writer's quota, this bank's oldest periods make room. */
static void add_period(struct archive *archive, struct period *period)
{
	struct dir *dir = archive->dir;
	const struct charge charge = { period->tree->namer,
				       { [RESOURCE_HISTORY_BYTES] = period_bytes(period) } };
	struct error err;
	int result;

	while ((result = quota_take(&charge, &err)) < 0 && err.code == EDQUOT &&
	       dir->period_count) {
		remove_periods(archive, 0, 1);
		archive->crowded_out++;
	}
	if (result == 0) {
		period->charge = charge;
		archive_save_period(archive, period);
		GUARD(&dir->lock);
		if (ARRAY_GROW(dir->periods, dir->period_count)) {
			dir->periods[dir->period_count++] = period;
			archive->bytes += period_bytes(period);
			return;
		}
	}
	archive->crowded_out++;
	discard_period(archive, period);
}

static void discard_open(struct archive *archive)
{
	if (archive->is_open)
		calltree_discard(&archive->builder);
	archive->is_open = false;
}

static struct packed_tree *pack_open(struct archive *archive, uint64_t end_ns, struct error *err)
{
	archive->tree.start_ns = archive->start_ns + archive->wall_offset_ns;
	archive->tree.duration_ns = MAX(end_ns, archive->start_ns) - archive->start_ns;
	return tree_pack(&archive->tree, archive->dictionary, payer(&archive->options.writer), err);
}

static void forget_dictionary(struct archive *archive)
{
	dictionary_retire(archive->dictionary);
	archive->dictionary = NULL;
}

/* Returns the bytes by which the dictionary grew, for which the open period pays. */
static size_t learn_names(struct archive *archive)
{
	size_t bytes = 0;

	if (archive->dictionary && dictionary_is_full(archive->dictionary))
		forget_dictionary(archive);
	if (!archive->dictionary)
		archive->dictionary = dictionary_create();
	for (uint32_t i = 1; archive->dictionary && i < archive->tree.string_count; i++)
		bytes += dictionary_learn(archive->dictionary, archive->tree.strings[i]);
	return bytes;
}

/* Without memory, the period stays open. */
static bool close_period(struct archive *archive, uint64_t end_ns)
{
	struct error ignored;
	struct period *period = archive->is_open ? calloc(1, sizeof(*period)) : NULL;
	const size_t learned_bytes = period ? learn_names(archive) : 0;

	if (!period || !(period->tree = pack_open(archive, end_ns, &ignored))) {
		free(period);
		return false;
	}
	period->references = 1;
	period->tree->bytes += learned_bytes;
	period->serial = ++archive->serial;
	period->began = archive->began;
	archive->has_changed = true;
	discard_open(archive);
	add_period(archive, period);
	expire(archive);
	return true;
}

/* Periods end at multiples of their length. One that starts in its forerunner's second takes the
 * next. */
static bool open_period(struct archive *archive, uint64_t start_ns)
{
	const struct dir *dir = archive->dir;
	const uint64_t length_ns = archive->options.period_ns, offset_ns = clock_wall_offset_ns();
	struct error ignored;

	archive->began = (time_t)((start_ns + offset_ns) / NS_PER_S);
	if (dir->period_count)
		archive->began =
			MAX(archive->began, dir->periods[dir->period_count - 1]->began + 1);
	const uint64_t wall_end_ns =
		((uint64_t)archive->began * NS_PER_S / length_ns + 1) * length_ns;
	archive->start_ns = start_ns;
	archive->end_ns = MIN(wall_end_ns - offset_ns, start_ns + 2 * length_ns);
	archive->wall_offset_ns = offset_ns;
	archive->is_open = true;
	if (calltree_begin(&archive->builder, &archive->tree, PACKED_OPTIONS, UINT64_MAX,
			   &ignored) < 0)
		discard_open(archive);
	return archive->is_open;
}

static bool is_due(const struct archive *archive, uint64_t time_ns)
{
	return time_ns >= archive->end_ns ||
	       calltree_bytes(&archive->tree) >
		       (archive->options.writer.privileged ? ROOT_OPEN_BYTES : USER_OPEN_BYTES);
}

/* Opens the period that has this time. Any in which the daemon did not run at all are skipped. */
static bool advance(struct archive *archive, uint64_t time_ns)
{
	if (!archive->is_open)
		return open_period(archive, time_ns);
	const uint64_t end_ns = MIN(archive->end_ns, time_ns),
		       length_ns = archive->options.period_ns;
	return !is_due(archive, time_ns) || !close_period(archive, end_ns) ||
	       open_period(archive, end_ns + (time_ns - end_ns) / length_ns * length_ns);
}

/* The periods from before a reset go once no slot is left in any of them. */
void archive_apply_resets(struct archive *archive)
{
	const struct dir *dir = archive->dir;
	uint64_t last_serial = 0;
	size_t count = 0;
	bool any = false;

	for (unsigned i = 0; i < MAX_SLOTS; i++)
		last_serial = MAX(last_serial, archive->reset_serials[i]);
	for (; count < dir->period_count && dir->periods[count]->serial <= last_serial; count++) {
		const struct period *period = dir->periods[count];
		struct packed_tree *tree = period->tree;

		for (struct packed_slot *at = tree->slots; at < tree->slots + tree->slot_count;
		     at++) {
			at->is_dropped = period->serial <= archive->reset_serials[at->slot.number];
			any |= !at->is_dropped;
		}
	}
	remove_periods(archive, 0, any ? 0 : count);
}

static void drop_slots(struct archive *archive, const bool was_reset[MAX_SLOTS])
{
	if (!memchr(was_reset, true, MAX_SLOTS))
		return;
	if (!close_period(archive, clock_now_ns()))
		discard_open(archive);
	for (unsigned i = 0; i < MAX_SLOTS; i++) {
		archive->reset_serials[i] =
			was_reset[i] ? archive->serial : archive->reset_serials[i];
		archive->expired[i] = was_reset[i] ? 0 : archive->expired[i];
	}
	archive->resets++;
	archive_save(archive);
	archive_apply_resets(archive);
	if (!archive->dir->period_count) {
		archive->crowded_out = 0;
		forget_dictionary(archive);
	}
	heap_trim_soon();
}

/* A sample that cannot be named, for lack of memory or descriptors, is counted as lost. */
static void fold_recording(struct archive *archive, uint64_t lost[MAX_SLOTS])
{
	struct folding folding = { 0 };
	struct reader_entry entry;
	struct error ignored;

	while (reader_next(&archive->samples.reader, NEVER, &entry, &ignored) > 0) {
		if (!folding.builder || is_due(archive, entry.time_ns)) {
			folding_end(&folding);
			if (!advance(archive, entry.time_ns) ||
			    folding_begin(&folding, &archive->builder, &archive->samples,
					  archive->dir->bank, &ignored) < 0)
				break;
		}
		if (entry.sample && folding_add(&folding, &entry, &ignored) < 0) {
			archive->builder.failed = false;
			entry.lost = 1;
		}
		archive->tree.slots[folding.slots[entry.log->source.slot]].lost += entry.lost;
		lost[entry.log->source.slot] -= entry.lost ? entry.lost : 1;
	}
	folding_end(&folding);
}

static void add_recording(struct archive *archive)
{
	const struct recording *recording = &archive->samples.recording;
	uint64_t unfolded[MAX_SLOTS] = { 0 };
	struct error ignored;

	for (const struct span *at = recording->spans;
	     at < recording->spans + recording->span_count; at++)
		unfolded[at->log->source.slot] += at->samples + at->lost;
	symbols_use(&archive->samples.symbols, recording->history);
	symbols_refresh(&archive->samples.symbols);
	if (reader_load(&archive->samples.reader, recording, &ignored) == 0)
		fold_recording(archive, unfolded);
	if (!archive->is_open)
		return;
	archive->builder.failed = false;
	for (uint32_t i = 0; i < archive->tree.slot_count; i++)
		archive->tree.slots[i].lost += unfolded[archive->tree.slots[i].number];
	archive->tree.totals.throttled += recording->totals.throttled;
	archive->tree.totals.unwound += recording->totals.unwound;
	archive->tree.totals.truncated += recording->totals.truncated;
}

static void forget_symbols(struct archive *archive)
{
	samples_free(&archive->samples);
	name_pool_free(&archive->names);
	samples_init(&archive->samples, &(struct view){ .caller = archive->options.writer },
		     &archive->names);
	archive->samples.symbols.caller.groups = &archive->groups;
}

/* A crash loses only the open period. */
static void note_saved(const struct archive *archive)
{
	const struct calltree *tree = &archive->tree;

	for (unsigned number = 0; archive->recorder && number < MAX_SLOTS; number++) {
		struct call_slot open = { 0 };

		for (uint32_t i = 0; archive->is_open && i < tree->slot_count; i++)
			if (tree->slots[i].number == number)
				open = tree->slots[i];
		recorder_note_saved(archive->recorder, number, open.samples, open.lost);
	}
}

static void save_changes(struct archive *archive)
{
	if (!archive->has_changed)
		return;
	archive_save(archive);
	note_saved(archive);
	archive->has_changed = false;
}

/* Folds what the recorder has, closes a period that is over, and arms the timer. */
static int catch_up(struct archive *archive, struct error *err)
{
	struct recording *recording = &archive->samples.recording;
	bool was_reset[MAX_SLOTS], is_renewed;

	if (!archive->recorder)
		return 0;
	const bool is_live = recorder_is_live(archive->recorder);
	const uint64_t now_ns = clock_now_ns();
	if (recorder_take(archive->recorder, recording, was_reset, &is_renewed, err) < 0) {
		timer_arm(&archive->timer, now_ns + NS_PER_S);
		return -1;
	}
	drop_slots(archive, was_reset);
	add_recording(archive);
	if (is_live)
		advance(archive,
			archive->is_open ? MAX(recording->settled_ns, archive->start_ns) : now_ns);
	else
		close_period(archive, now_ns);
	recording_free(recording);
	if (is_renewed || !is_live ||
	    (!archive->options.writer.privileged &&
	     symbols_bytes(&archive->samples.symbols) + archive->names.bytes > USER_OPEN_BYTES))
		forget_symbols(archive);
	save_changes(archive);
	if (is_live || archive->is_open)
		timer_arm(&archive->timer,
			  MIN(now_ns + FOLD_NS, MAX(archive->end_ns, now_ns) + SETTLING_NS));
	return 0;
}

static void on_timer(struct timer *timer)
{
	struct archive *archive = CONTAINER_OF(timer, struct archive, timer);

	GUARD(&archive->lock);
	catch_up(archive, &(struct error){ 0 });
}

static void switch_off(struct archive *archive)
{
	if (archive->recorder)
		recorder_set_consumer(archive->recorder, NULL, 0);
	recorder_unref(archive->recorder);
	archive->recorder = NULL;
	discard_open(archive);
	remove_periods(archive, 0, archive->dir->period_count);
	for (unsigned i = 0; i < MAX_SLOTS; i++)
		archive->expired[i] = 0;
	forget_dictionary(archive);
	archive->options = (struct history_options){ 0 };
	forget_symbols(archive);
	if (atomic_exchange(&archive->is_on, false)) {
		archive->has_changed = true;
		heap_trim_soon();
	}
}

/* A period has one length and one writer's names, so a change of either closes it. */
static void set_options(struct archive *archive, const struct history_options *options)
{
	const struct history_options *old = &archive->options;
	struct group_list groups = archive->groups;

	/* The writer of a new `history` is still in its write. */
	if (options->writer.thread != old->writer.thread ||
	    options->writer.uid != old->writer.uid || options->writer.absent != old->writer.absent)
		caller_read_groups(&options->writer, &groups);
	const bool has_other_rights = options->writer.uid != old->writer.uid ||
				      options->writer.privileged != old->writer.privileged ||
				      (!options->writer.privileged &&
				       (options->writer.gid != old->writer.gid ||
					memcmp(&groups, &archive->groups, sizeof(groups)) != 0));
	const bool differs = has_other_rights || options->period_ns != old->period_ns;
	if (differs && archive->is_open) {
		catch_up(archive, &(struct error){ 0 });
		if (!close_period(archive, clock_now_ns()))
			discard_open(archive);
	}
	if (differs || options->keep_ns != old->keep_ns || options->max_bytes != old->max_bytes) {
		archive->crowded_out = 0;
		archive->has_changed = true;
	}
	archive->options = *options;
	archive->groups = groups;
	if (has_other_rights)
		forget_symbols(archive);
	archive->is_on = true;
	expire(archive);
}

static void consume(struct archive *archive)
{
	if (!archive->recorder)
		archive->recorder = bank_recorder(archive->dir->bank);
	if (archive->recorder)
		recorder_set_consumer(archive->recorder, &archive->timer,
				      archive->options.writer.privileged ? DEFAULT_BUFFER_BYTES
									 : USER_OPEN_BYTES);
}

void archive_sync(struct archive *archive)
{
	thread_expect_delay();
	GUARD(&archive->lock);
	const struct history_options options = bank_history(archive->dir->bank);
	if (!options.period_ns || archive->dir->gone) {
		archive->has_changed |= archive->dir->gone;
		switch_off(archive);
	} else {
		const bool was_on = archive->is_on;

		set_options(archive, &options);
		consume(archive);
		for (unsigned i = 0; !was_on && archive->recorder && i < MAX_SLOTS; i++)
			archive->expired[i] = recorder_taken_samples(archive->recorder, i);
		catch_up(archive, &(struct error){ 0 });
	}
	save_changes(archive);
}

void archive_resume(struct archive *archive)
{
	forget_symbols(archive);
	if (archive->is_on)
		consume(archive);
}

struct archive *archive_create(struct dir *dir, struct error *err)
{
	struct archive *archive = allocate(sizeof(*archive), err);

	if (!archive)
		return NULL;
	archive->dir = dir;
	archive->timer.run = on_timer;
	pthread_mutex_init(&archive->lock, NULL);
	samples_init(&archive->samples, &(struct view){ 0 }, &archive->names);
	return archive;
}

void archive_destroy(struct archive *archive)
{
	pthread_mutex_lock(&archive->lock);
	switch_off(archive);
	pthread_mutex_unlock(&archive->lock);
	timer_cancel(&archive->timer);
	pthread_mutex_destroy(&archive->lock);
	free(archive);
}

bool archive_serves(const struct view *view)
{
	const struct archive *archive = view->dir->archive;

	return view->period || (archive && archive->is_on);
}

static int select_closed(struct selection *selection, const struct view *view, struct error *err)
{
	struct dir *dir = view->dir;

	GUARD(&dir->lock);
	struct period *one = view->period ? period_with_id(dir, view->period) : NULL;
	if (view->period && !one)
		return fail(err, ENOENT, "that period is no longer kept");
	const size_t count = one ? 1 : dir->period_count;
	if (!(selection->periods = allocate((count + 1) * sizeof(struct period *), err)))
		return -1;
	for (; selection->count < count; selection->count++)
		(selection->periods[selection->count] = one ?: dir->periods[selection->count])
			->references++;
	return 0;
}

int archive_select(struct selection *selection, const struct view *view, struct error *err)
{
	struct archive *archive = view->dir->archive;

	if (view->period)
		return select_closed(selection, view, err);
	GUARD(&archive->lock);
	if (catch_up(archive, err) < 0 ||
	    (archive->is_open && !(selection->open = pack_open(archive, clock_now_ns(), err))))
		return -1;
	selection->resets = archive->resets;
	return select_closed(selection, view, err);
}

void selection_free(struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++)
		period_unref(selection->periods[i]);
	free(selection->periods);
	packed_free(selection->open);
}

uint64_t archive_version(const struct view *view)
{
	const struct archive *archive = view->dir->archive;

	return archive ? hash_pair(archive->resets, view->period ? 0 : archive->removals) : 0;
}

static bool has_samples(const struct packed_tree *tree)
{
	for (const struct packed_slot *at = tree->slots; at < tree->slots + tree->slot_count; at++)
		if (!at->is_dropped && (at->slot.samples || at->slot.lost))
			return true;
	return false;
}

bool archive_is_empty(const struct view *view)
{
	struct selection selection = { 0 };
	bool is_empty = archive_select(&selection, view, &(struct error){ 0 }) == 0 &&
			!(selection.open && has_samples(selection.open));

	for (size_t i = 0; i < selection.count; i++)
		is_empty = is_empty && !has_samples(selection.periods[i]->tree);
	selection_free(&selection);
	return is_empty;
}

uint64_t archive_expired_samples(struct dir *dir, unsigned slot)
{
	const struct archive *archive = dir->archive;

	if (archive && archive->is_on)
		return archive->expired[slot];
	struct recorder *recorder = bank_recorder(dir->bank);
	const uint64_t taken = recorder ? recorder_taken_samples(recorder, slot) : 0;
	recorder_unref(recorder);
	return taken;
}

void archive_print_warnings(struct text *out, struct dir *dir)
{
	const struct archive *archive = dir->archive;
	const uint64_t count = archive && archive->is_on ? archive->crowded_out : 0;

	if (count)
		text_printf(out,
			    "# history has reached its memory limit, and the oldest periods have "
			    "gone early "
			    "(%ju so far); %s\n",
			    (uintmax_t)count,
			    bank_history(dir->bank).writer.privileged
				    ? "give it a larger size, or longer periods"
				    : "see its size and quota_history_bytes");
}

/*
 * Hands a bank's periods to the next daemon. A closed period and a dictionary are records of their
 * own, which are saved before the archive's record lists them. The open period is saved only for a
 * restart.
 */

#include "fs/profile/archive_state.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/sample/handover.h"

/* A period's record, and that of a dictionary which it is the first to use. */
static uint64_t record_id(const struct dir *dir, uint64_t serial)
{
	return dir->id * PERIOD_IDS + serial % PERIOD_IDS;
}

struct period_transfer {
	struct period *period;
	struct dictionary **latest; /* for loading: a reference to the last one that was needed */
	bool is_whole;
};

static void transfer_period(struct state_io *io, void *context)
{
	struct period_transfer *transfer = context;
	struct period *period = transfer->period;

	STATE(io, period->serial, period->began);
	charge_transfer(io, &period->charge);
	transfer->is_whole = packed_transfer(io, &period->tree, transfer->latest);
}

/* A bank that one line makes and enables has no id until this holds. */
static bool is_recorded(const struct archive *archive)
{
	return state_mode() != STATE_UNUSED && archive->dir->is_recorded;
}

void archive_save_period(struct archive *archive, struct period *period)
{
	if (!is_recorded(archive) || !period->tree->deflated)
		return;

	const uint64_t id = record_id(archive->dir, period->serial);
	dictionary_save(period->tree->dictionary, id);
	state_save(RECORD_PERIOD, id, transfer_period,
		   &(struct period_transfer){ .period = period });
	period->tree->record_id = id;
	GUARD(&archive->dir->lock);
	if (period->references == 1)
		packed_rely_on_record(period->tree);
}

static void load_periods(struct archive *archive, uint64_t first, struct dictionary **latest)
{
	struct dir *dir = archive->dir;

	for (uint64_t serial = first; serial <= archive->serial; serial++) {
		struct period *period = state_allocate(sizeof(*period));
		struct period_transfer transfer = { period, latest, false };

		state_load(RECORD_PERIOD, record_id(dir, serial), transfer_period, &transfer);
		period->references = 1;
		if (!transfer.is_whole) {
			period_unref(period);
			continue;
		}
		state_require_memory(ARRAY_GROW(dir->periods, dir->period_count));
		period->tree->record_id = record_id(dir, serial);
		dir->periods[dir->period_count++] = period;
		archive->bytes += period_bytes(period);
	}
}

static void transfer_open(struct state_io *io, struct archive *archive)
{
	struct packed_tree *packed = NULL;
	struct dictionary *none = NULL;
	struct error err;

	if (!io->loading && io->is_final && archive->is_open) {
		packed = tree_pack(&archive->tree, NULL, 0, &err);
		io->out.failed |= !packed;
	}
	if (!state_number(io, packed != NULL))
		return;
	STATE(io, archive->began, archive->start_ns, archive->end_ns, archive->wall_offset_ns);
	packed_transfer(io, &packed, &none);
	archive->is_open = true;
	if (io->loading)
		packed_adopt(packed, &archive->builder, &archive->tree, PACKED_OPTIONS);
	packed_free(packed);
}

static void transfer_archive(struct state_io *io, void *object)
{
	struct archive *archive = object;
	struct history_options *options = &archive->options;
	const struct dir *dir = archive->dir;
	uint64_t first = dir->period_count ? dir->periods[0]->serial : archive->serial + 1;
	unsigned slot_count = MAX_SLOTS;

	STATE(io, archive->is_on, archive->resets, archive->removals, archive->crowded_out,
	      archive->serial, first, archive->groups.count);
	STATE(io, options->period_ns, options->keep_ns, options->max_bytes);
	caller_transfer(io, &options->writer);
	for (size_t i = 0; i < archive->groups.count; i++)
		STATE(io, archive->groups.ids[i]);
	STATE(io, slot_count);
	for (unsigned i = 0; i < slot_count; i++)
		STATE(io, archive->expired[i], archive->reset_serials[i]);
	if (io->loading)
		load_periods(archive, first, &archive->dictionary);
	transfer_open(io, archive);
}

void archive_save(struct archive *archive)
{
	if (archive->dir->gone)
		state_drop(RECORD_ARCHIVE, archive->dir->id);
	else if (is_recorded(archive))
		state_save(RECORD_ARCHIVE, archive->dir->id, transfer_archive, archive);
}

void archive_record(struct archive *archive)
{
	const struct dir *dir = archive->dir;

	GUARD(&archive->lock);
	archive_apply_resets(archive);
	for (size_t i = 0; i < dir->period_count; i++)
		if (dir->periods[i]->tree->dictionary)
			dir->periods[i]->tree->dictionary->saved_count = UINT32_MAX;
	for (size_t i = 0; i < dir->period_count; i++)
		archive_save_period(archive, dir->periods[i]);
	archive_save(archive);
}

/* The daemon may have died between a slot's reset and the archive's hearing of it. */
static void find_resets(struct archive *archive)
{
	const struct dir *dir = archive->dir;

	for (size_t i = 0; archive->recorder && i < dir->period_count; i++) {
		const struct packed_tree *tree = dir->periods[i]->tree;

		for (const struct packed_slot *at = tree->slots;
		     at < tree->slots + tree->slot_count; at++) {
			const unsigned number = at->slot.number;

			if (!at->slot.samples ||
			    dir->periods[i]->serial <= archive->reset_serials[number] ||
			    recorder_has_saved(archive->recorder, number))
				continue;
			archive->reset_serials[number] = archive->serial;
			archive->expired[number] = 0;
			archive->resets++;
		}
	}
}

void archive_adopt(struct dir *dir)
{
	struct error err;

	/* Without `history`, the serials of periods must still not come again. */
	if (!bank_history(dir->bank).period_ns && !state_has(RECORD_ARCHIVE, dir->id))
		return;
	struct archive *archive = archive_create(dir, &err);
	if (!archive)
		state_refuse(&err);
	dir->archive = archive;
	state_load(RECORD_ARCHIVE, dir->id, transfer_archive, archive);
	state_require_memory(!archive->dictionary || dictionary_resume(archive->dictionary));
	archive_resume(archive);
	find_resets(archive);
}

/*
 * A bare enable or disable of software events is one ioctl, and scripts put it around what they
 * measure. So it makes no draft, and saves one small record, which amends the bank's.
 */

#include "pmc/bank/toggles.h"

#include "pmc/bank/plan.h"
#include "pmc/base/thread.h"

struct toggling {
	struct bank *bank;
	int slot;
	bool on;
	uint64_t time_ns;
};

static bool is_addressed(const struct toggling *toggling, unsigned index)
{
	return toggling->bank->slots[index].counter &&
	       (toggling->slot == ALL_SLOTS || toggling->slot == (int)index);
}

static bool changes(const struct toggling *toggling, unsigned index)
{
	return is_addressed(toggling, index) &&
	       toggling->bank->slots[index].config.enabled != toggling->on;
}

/* Whether a draft would come to no more than starts or stops, which cannot fail. */
static bool is_simple(const struct toggling *toggling)
{
	const struct bank *bank = toggling->bank;
	bool any = false;

	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];

		if (!is_addressed(toggling, i))
			continue;
		if (!slot->counter->is_plain || slot->starved || slot->reload_pending ||
		    slot_is_restricted(&slot->config) ||
		    (slot->config.for_metrics && toggling->slot != ALL_SLOTS))
			return false;
		any = true;
	}
	return any && bank->target->kind != TARGET_NONE && !bank->recorder && !bank->keyer &&
	       !bank->metric_slots.on_exec;
}

static void update_slots(const struct toggling *toggling)
{
	struct bank *bank = toggling->bank;

	for (unsigned i = 0; i < bank->slot_count; i++) {
		if (!changes(toggling, i))
			continue;
		slot_update_time(&bank->slots[i], &bank->clock, toggling->time_ns);
		bank->slots[i].config.enabled = toggling->on;
		bank->slots[i].is_toggled = true;
	}
	if (toggling->slot == ALL_SLOTS)
		bank->metric_slots.enabled = toggling->on;
	bank->finished_edit = toggling->time_ns;
}

static void transfer_toggles(struct state_io *io, void *object)
{
	struct bank *bank = object;
	const uint64_t saved_edit = bank->finished_edit;
	const uint64_t edit = state_number(io, saved_edit);

	if (io->loading && edit <= saved_edit) {
		io->next = io->end;
		return;
	}
	bank->finished_edit = edit;
	STATE(io, bank->metric_slots.enabled);
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->counter)
			STATE(io, slot->is_toggled, slot->config.enabled, slot->enabled_ns,
			      slot->enabled_since_ns, slot->was_enabled);
}

/* The ioctls wait for the end of the batch, and so come after the record. */
static void toggle(struct toggling *toggling, pid_t writer)
{
	struct bank *bank = toggling->bank;
	struct error ignored;

	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = bank->slots[i].counter;

		if (changes(toggling, i) && toggling->on)
			counter->ops->start(counter, &ignored);
		else if (changes(toggling, i))
			counter->ops->stop(counter);
	}
	toggling->time_ns = clock_now_ns();
	update_slots(toggling);
	if (bank->record)
		state_save(RECORD_TOGGLES, bank->record, transfer_toggles, bank);
	end_batch_among_forks(&bank->groups, bank->descendants, writer);
	for (unsigned i = 0; !toggling->on && i < bank->slot_count; i++)
		if (is_addressed(toggling, i))
			counter_complete(bank->slots[i].counter, &ignored);
}

bool bank_toggle(struct bank *bank, int slot, bool on, pid_t writer)
{
	struct toggling toggling = { bank, slot, .on = on };
	struct error ignored;
	bool is_done = false;

	thread_lock(&bank->edit_lock);
	if (bank_lock(bank, &ignored) == 0) {
		if ((is_done = is_simple(&toggling)))
			toggle(&toggling, writer);
		bank_unlock(bank);
	}
	pthread_mutex_unlock(&bank->edit_lock);
	return is_done;
}

void toggles_adopt(struct bank *bank)
{
	state_load(RECORD_TOGGLES, bank->record, transfer_toggles, bank);
}

void toggles_resume(struct bank *bank)
{
	groups_begin_batch(&bank->groups);
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->is_toggled)
			slot->counter->ops->force(slot->counter, slot->config.enabled);
	groups_end_batch(&bank->groups);
}

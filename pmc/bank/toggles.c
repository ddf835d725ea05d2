/*
 * A plain enable or disable of software events is so quick that saving its draft and then its bank
 * would slow it by a sixth. It saves one small record instead, which amends the bank's.
 */

#include "pmc/bank/toggles.h"

static bool is_same_but_for_state(const struct slot_config *old, const struct slot_config *new)
{
	struct slot_config copy;

	memcpy(&copy, new, sizeof(copy));
	copy.enabled = old->enabled;
	copy.filter = old->filter;
	copy.name = old->name;
	/* NOLINTNEXTLINE(*-memory-comparison,cert-*): other padding only means the slower way */
	return memcmp(&copy, old, sizeof(copy)) == 0 && same_text(old->name, new->name);
}

static bool only_toggles(const struct plan *plan)
{
	const struct bank *bank = plan->bank;
	const struct draft *draft = plan->draft;

	if (plan->retarget || plan->recorder || plan->keyer || draft->metrics != bank->metrics ||
	    bank->saved_slots != bank->slot_count ||
	    !is_same_but_for_state(&bank->metric_slots, &draft->metric_slots.config) ||
	    /* NOLINTNEXTLINE(*-memory-comparison,cert-*): as above */
	    memcmp(&draft->options, &bank->options, sizeof(bank->options)) != 0)
		return false;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];

		if (plan->steps[i].reopen || draft->slots[i].reload || slot->onexec_ns ||
		    slot->starved || slot->missed_exec || slot->reload_pending ||
		    !is_same_but_for_state(&slot->config, &draft->slots[i].config) ||
		    (slot->counter && !slot->counter->is_plain))
			return false;
	}
	return true;
}

/* The slots are saved as they were before the last toggle, with the time of that. */
static void transfer_toggles(struct state_io *io, void *object)
{
	struct plan *plan = object;
	struct bank *bank = plan->bank;
	uint64_t edit_ns = io->loading ? 0 : plan->draft->began_ns;
	bool metrics_run = !io->loading && plan->draft->metric_slots.config.enabled;

	STATE(io, edit_ns, plan->switched_ns, metrics_run);
	if (io->loading && edit_ns <= bank->finished_edit) {
		io->next = io->end;
		return;
	}
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct slot *slot = &bank->slots[i];
		bool runs = !io->loading && plan->draft->slots[i].config.enabled;

		STATE(io, slot->is_toggled, slot->config.enabled, runs, slot->enabled_ns,
		      slot->enabled_since_ns, slot->was_enabled);
		if (io->loading && runs != slot->config.enabled) {
			slot_update_time(slot, &bank->clock, plan->switched_ns);
			slot->config.enabled = runs;
		}
	}
	if (io->loading) {
		bank->metric_slots.enabled = metrics_run;
		bank->finished_edit = bank->applied_edit = edit_ns;
	}
}

bool toggles_save(struct plan *plan)
{
	struct bank *bank = plan->bank;

	if (!only_toggles(plan))
		return false;
	for (unsigned i = 0; i < bank->slot_count; i++)
		bank->slots[i].is_toggled |= plan->steps[i].start || plan->steps[i].stop;
	bank->has_toggles = true;
	plan->switched_ns = clock_now_ns();
	state_save(RECORD_TOGGLES, bank->record, transfer_toggles, plan);
	return true;
}

void toggles_adopt(struct bank *bank)
{
	state_load(RECORD_TOGGLES, bank->record, transfer_toggles, &(struct plan){ .bank = bank });
}

void toggles_resume(struct bank *bank)
{
	groups_begin_batch(&bank->groups);
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->is_toggled)
			slot->counter->ops->force(slot->counter, slot->config.enabled);
	groups_end_batch(&bank->groups);
}

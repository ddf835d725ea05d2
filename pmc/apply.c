/*
 * Makes a bank match a draft. New counters are opened beside the old, stopped; then the old stop
 * and the new start. Up to there everything can be undone, and after it nothing can fail.
 */
#include "pmc/cgroup.h"
#include "pmc/plan.h"
#include "pmc/sample/recorder.h"

#include <string.h>

static struct counter *next_counter(const struct plan *plan, unsigned index)
{
	const struct step *step = &plan->steps[index];

	return step->reopen ? step->fresh : plan->bank->slots[index].counter;
}

/* For a counter that ran a moment ago. If it cannot run again, its slot must say so. */
static void resume(struct slot *slot)
{
	struct error ignored;

	if (slot->counter->ops->start(slot->counter, &ignored) < 0)
		slot->starved = true;
}

static void undo_switch(struct plan *plan)
{
	struct bank *bank = plan->bank;

	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = next_counter(plan, i);
		const struct step *step = &plan->steps[i];

		if (step->started)
			counter->ops->stop(counter);
		if (step->start && !step->reopen)
			slot_mark(&bank->slots[i], false);
	}
	for (unsigned i = 0; i < bank->slot_count; i++) {
		bank->slots[i].starved |= plan->steps[i].starved;
		if (plan->steps[i].stop)
			resume(&bank->slots[i]);
	}
}

static int start_counters(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;

	/* So that an undo can drop what a counter counts from here. */
	for (unsigned i = 0; i < bank->slot_count; i++)
		if (plan->steps[i].start && !plan->steps[i].reopen)
			slot_mark(&bank->slots[i], true);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = next_counter(plan, i);
		struct step *step = &plan->steps[i];

		step->started = step->start && counter->ops->start(counter, err) == 0;
		if (step->start && !step->started)
			return -1;
	}
	return 0;
}

static int switch_counters(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;

	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++)
		if (plan->steps[i].stop)
			bank->slots[i].counter->ops->stop(bank->slots[i].counter);
	groups_end_batch(&bank->groups);

	groups_begin_batch(&bank->groups);
	const int result = start_counters(plan, err);
	groups_end_batch(&bank->groups);
	if (result < 0)
		undo_switch(plan);
	return result;
}

/* The step is left with the old counter, to close. */
static void replace_counter(struct slot *slot, struct step *step)
{
	struct counter *old = slot->counter;
	struct ledger *old_cpus = slot->cpus;

	slot_mark(slot, true);
	if (step->cpus && step->cpu_count == slot->cpu_count)
		memcpy(step->cpus, old_cpus, (size_t)slot->cpu_count * sizeof(*old_cpus));
	slot->counter = step->fresh;
	slot->cpus = step->cpus;
	slot->cpu_count = step->cpu_count;
	slot_clear_marks(slot);
	step->fresh = old;
	step->cpus = old_cpus;
}

static void commit_slot(struct plan *plan, unsigned index)
{
	struct bank *bank = plan->bank;
	struct slot *slot = &bank->slots[index];
	struct slot_draft *draft = &plan->draft->slots[index];
	struct step *step = &plan->steps[index];
	const struct slot_config old = slot->config;

	if (step->start || step->stop || draft->forget)
		slot_keep_time(slot, bank->ended_ns);
	if (step->start)
		slot->queued_ns = slot->enabled_since_ns;
	if (step->reopen)
		replace_counter(slot, step);
	slot->config = draft->config;
	draft->config = old;
	slot->loaded = draft->loaded;
	if (draft->rewind)
		slot->was_loaded = draft->loaded || (!draft->forget && slot->enabled_ns);
	if (draft->forget)
		slot->enabled_ns = 0;

	slot->starved |= step->starved;
	if (slot->rewind_pending && (step->start || step->reopen)) {
		draft->rewind = true;
		slot->enabled_ns = 0;
	}
	/* The count is whole again if it starts afresh, and taken as it is on an enable. */
	if ((step->start && draft->restart) || (draft->rewind && step->reopen))
		slot->starved = false;
	if (draft->rewind)
		slot->rewind_pending = slot->starved;
}

static void rewind_slots(struct plan *plan)
{
	struct bank *bank = plan->bank;
	const struct slot_draft *drafts = plan->draft->slots;
	bool paused[MAX_SLOTS] = { false };

	/* Samples must start with the count, and an estimate must not reach back past it. */
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot_config *config = &bank->slots[i].config;

		paused[i] = drafts[i].rewind && config->enabled &&
			    (slot_samples(config) || (config->shared && !plan->steps[i].reopen));
		if (paused[i])
			bank->slots[i].counter->ops->stop(bank->slots[i].counter);
	}
	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		if (drafts[i].forget && bank->recorder)
			recorder_reset(bank->recorder, i);
		if (drafts[i].rewind && (paused[i] || !plan->steps[i].reopen))
			slot_mark(&bank->slots[i], false);
		if (drafts[i].rewind)
			slot_rewind(&bank->slots[i]);
	}
	groups_end_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++)
		if (paused[i])
			resume(&bank->slots[i]);
}

static void commit(struct plan *plan)
{
	struct bank *bank = plan->bank;
	struct draft *draft = plan->draft;
	struct target *old_target = bank->target;

	if (plan->retarget)
		bank->ended_ns = 0;
	for (unsigned i = 0; i < bank->slot_count; i++)
		commit_slot(plan, i);
	rewind_slots(plan);
	bank->target = draft->target;
	draft->target = old_target;
	bank->options = draft->options;
	bank->unsettled = draft->unsettled;
	if (bank->recorder)
		recorder_set_limit(bank->recorder, bank->options.buffer_bytes);
	memcpy(bank->charges, plan->charges, (bank->slot_count + 1) * sizeof(struct charge));
}

static int carry_out(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;
	const struct target *target = plan->draft->target;
	/* Before the opens, so that a change during them is followed afterwards. */
	const uint64_t cgroup = plan->retarget && target->cgroup ? cgroup_id(target) : bank->cgroup;

	if (plan_open(plan, err) < 0 ||
	    quota_exchange(bank->charges, plan->charges, bank->slot_count + 1, err) < 0)
		return -1;
	if (switch_counters(plan, err) < 0) {
		quota_restore(bank->charges, plan->charges, bank->slot_count + 1);
		return -1;
	}
	commit(plan);
	bank->cgroup = cgroup;
	return 0;
}

int bank_apply(struct bank *bank, struct draft *draft, struct error *err)
{
	struct source *source = bank->source;
	int (*const configure)(struct source *, const struct bank_options *, struct error *) =
		source->ops->configure;
	const bool reconfigure =
		configure && (draft->options.interval_ns != bank->options.interval_ns ||
			      strcmp(draft->options.metricset, bank->options.metricset) != 0);
	struct plan plan = { bank, draft, .retarget = draft->target != bank->target,
			     .reconfigure = reconfigure };
	struct error ignored;

	if (plan_steps(&plan, err) < 0 ||
	    (reconfigure && configure(source, &draft->options, err) < 0))
		return -1;
	const int result = carry_out(&plan, err);
	plan_close(&plan);
	if (result < 0 && reconfigure)
		configure(source, &bank->options, &ignored);
	return result;
}

/*
 * Applies a draft to a bank. New counters are opened beside the old without the bank's lock, and
 * then switched in. Everything up to the switch can be undone, and commit() cannot fail.
 */

#include "pmc/bank/keyed.h"
#include "pmc/base/clock.h"
#include "pmc/keyed/keyer.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/cgroup_watch.h"
#include "pmc/target/descendants.h"

#include <string.h>
#include <sys/param.h>

static void commit_slot(struct plan *plan, unsigned index)
{
	struct bank *bank = plan->bank;
	struct slot *slot = &bank->slots[index];
	struct slot_draft *draft = &plan->draft->slots[index];
	struct step *step = &plan->steps[index];
	const struct slot_config old = slot->config;
	const bool was_starved = slot->starved || step->starved;

	if (step->start || step->stop || draft->reset)
		slot_update_time(slot, &bank->clock, plan->switched_ns);
	if (step->start && draft->config.on_exec)
		descendants_forget_exec(plan->descendants);
	slot->onexec_ns = step->forgets_exec || bank->clock.ended ? 0 : step->onexec_ns;
	if (step->forgets_exec)
		slot_doubt(slot, DOUBT_GAP, 0);
	if (draft->reset || step->start)
		slot->missed_exec = bank->clock.ended &&
				    (draft->config.on_exec || (slot->missed_exec && !draft->reset));
	if (step->start)
		slot->queued_ns = slot->enabled_since_ns;
	if (step->marked)
		slot_update_doubts(slot);
	else if (step->reopen)
		slot_mark(slot, true);
	slot->partly_sampled =
		!draft->reset &&
		(slot->partly_sampled ||
		 (slot->enabled_ns && slot_samples(&old) != slot_samples(&draft->config)));
	if (step->reopen)
		slot_swap_counter(slot, &step->next);
	slot->config = draft->config;
	draft->config = old;
	slot->loaded = draft->loaded;
	if (draft->reload)
		slot->was_loaded = draft->loaded || (!draft->reset && slot->enabled_ns);

	slot->starved = was_starved;
	const bool was_pending = slot->reload_pending && (step->start || step->reopen);
	draft->reload |= was_pending;
	/* An enable or a new counter ends starvation. The time that was lost becomes a gap. */
	if ((step->start && draft->restart) || (draft->reload && step->reopen)) {
		if (was_starved)
			slot_doubt(slot, DOUBT_GAP, slot->enabled_ns - slot->starved_ns);
		slot->starved = false;
		slot->starved_ns = 0;
	}
	if (draft->reset || was_pending) {
		slot->enabled_ns = slot->starved_ns = 0;
		slot->was_enabled = false;
	}
	if (draft->reload)
		slot->reload_pending = slot->starved;
}

static bool reloads_running(const struct plan *plan, unsigned index)
{
	const struct slot_config *config = &plan->bank->slots[index].config;

	return plan->draft->slots[index].reload && config->enabled && !config->on_exec;
}

/*
 * Whether a slot must be stopped while it is reset: so that its samples start with its count, so
 * that its estimate is not scaled from earlier times, or so that slots on many threads, which are
 * slow to read in turn, start together, or so that its column of `top` starts with its count.
 */
static bool needs_pause(const struct plan *plan, unsigned index, unsigned running)
{
	const struct slot *slot = &plan->bank->slots[index];
	const struct step *step = &plan->steps[index];

	if ((slot_samples(&slot->config) && step->drops_samples) ||
	    slot_needs_keyer(&slot->config, &plan->bank->options))
		return true;
	return !step->reopen &&
	       (slot->config.shared || (running > 1 && !slot->starved && !slot->onexec_ns &&
					plan->bank->target->kind == TARGET_PROCESS &&
					plan->bank->descriptors > MAX_QUICK_COUNTERS));
}

static void reload_counts(const struct plan *plan, bool marks_fresh)
{
	struct bank *bank = plan->bank;

	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		if (!plan->draft->slots[i].reload)
			continue;
		if (marks_fresh || !plan->steps[i].reopen)
			slot_mark(&bank->slots[i], false);
		slot_reload(&bank->slots[i]);
	}
	groups_end_batch(&bank->groups);
}

/* Stops or restarts the paused slots. A slot that fails to restart is starved. */
static void toggle_paused(const struct plan *plan, const bool paused[MAX_SLOTS], bool on)
{
	struct bank *bank = plan->bank;
	struct error ignored;

	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct slot *slot = &bank->slots[i];

		if (!paused[i])
			continue;
		slot->counter->awaits_exec = slot->onexec_ns;
		if (on)
			slot->starved |= slot->counter->ops->start(slot->counter, &ignored) < 0;
		else
			slot->counter->ops->stop(slot->counter);
	}
	plan_end_batch(plan);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct slot *slot = &bank->slots[i];

		if (paused[i] && counter_complete(slot->counter, &ignored) < 0)
			slot->starved = true;
		if (on && plan->draft->slots[i].reset) {
			slot_update_time(slot, &bank->clock, clock_now_ns());
			slot->enabled_ns = 0;
		}
	}
}

/*
 * A reset may have dropped the COMM and MMAP records with the samples, so they are synthesized
 * again, without the lock. Returns false if the bank was removed meanwhile.
 */
static bool synthesize_again(const struct plan *plan)
{
	struct bank *bank = plan->bank;

	reload_counts(plan, false);
	pthread_mutex_unlock(&bank->lock);
	for (unsigned i = 0; i < bank->slot_count; i++)
		if (bank->slots[i].config.enabled)
			counter_prepare(bank->slots[i].counter);
	pthread_mutex_lock(&bank->lock);
	return !bank->retired;
}

static void reload_slots(const struct plan *plan)
{
	struct bank *bank = plan->bank;
	const struct slot_draft *drafts = plan->draft->slots;
	bool paused[MAX_SLOTS] = { false }, pauses = false, samples = false;
	unsigned running = 0;

	for (unsigned i = 0; i < bank->slot_count; i++)
		running += reloads_running(plan, i);
	for (unsigned i = 0; i < bank->slot_count; i++)
		pauses |= reloads_running(plan, i) && needs_pause(plan, i, running);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];

		/* Pause new samplers too, or their samples would start before their count. */
		paused[i] = pauses && reloads_running(plan, i) &&
			    (needs_pause(plan, i, running) || slot_samples(&slot->config));
	}
	if (pauses)
		toggle_paused(plan, paused, false);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const bool drops =
			plan->steps[i].drops_samples ||
			(paused[i] && drafts[i].reset && slot_samples(&bank->slots[i].config));

		if (drops)
			recorder_reset(bank->recorder, i);
		samples |= drops || (paused[i] && slot_samples(&bank->slots[i].config));
	}
	if (samples && !synthesize_again(plan))
		return;
	reload_counts(plan, pauses);
	keyed_reload(plan);
	if (pauses)
		toggle_paused(plan, paused, true);
}

static void commit(struct plan *plan, uint64_t cgroup)
{
	struct bank *bank = plan->bank;
	struct draft *draft = plan->draft;
	struct target *old_target = bank->target;
	bool reloads = false;

	if (plan->retarget) {
		bank->cgroup = cgroup;
		if (cgroup)
			cgroup_watch_note_cgroup(draft->target->watch);
		bank->clock = (struct target_clock){ .stopped_ns = draft->target->cgroup && !cgroup
									   ? plan->switched_ns
									   : 0 };
	}
	bank->descriptors = 0;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		commit_slot(plan, i);
		reloads |= draft->slots[i].reload;
		bank->descriptors += (unsigned)plan->charges[i].amounts[RESOURCE_DESCRIPTORS];
	}
	bank->target = draft->target;
	draft->target = old_target;
	/* The old counters hold references, so nothing slow is freed under the lock. */
	descendants_unref(bank->descendants);
	bank->descendants = bank->descriptors ? descendants_ref(plan->descendants) : NULL;
	bank_options_copy(&bank->options, &draft->options);
	bank_commit_metrics(bank, draft);
	keyed_commit(plan);
	if (!bank->recorder)
		bank->recorder = recorder_ref(plan->recorder);
	if (bank->recorder)
		recorder_set_limit(bank->recorder, bank->options.buffer_bytes);
	memcpy(bank->charges, plan->charges, (bank->slot_count + 1) * sizeof(struct charge));
	if (reloads)
		reload_slots(plan);
	bank_poll(bank);
}

/* A device's source relies on the bank's lock, and a plain enable is quick. */
static bool opens_unlocked(const struct plan *plan)
{
	bool slow = plan->rekey;

	for (unsigned i = 0; i < plan->bank->slot_count; i++)
		slow |= plan->steps[i].reopen || (plan->steps[i].start && plan->recorder);
	return slow && plan->draft->target->kind != TARGET_DEVICE;
}

/*
 * A new counter must not wait for a second exec in the tasks that the old one has started in. The
 * first may have come while the bank was unlocked.
 */
static void skip_past_exec(const struct plan *plan)
{
	bank_sync_target(plan->bank);
	for (unsigned i = 0; !plan->retarget && i < plan->bank->slot_count; i++) {
		struct slot_draft *draft = &plan->draft->slots[i];
		const struct slot_config *present = &plan->bank->slots[i].config;
		struct step *step = &plan->steps[i];
		struct counter *fresh = step->next.counter;

		if (!draft->restart && present->enabled && !present->on_exec)
			draft->config.on_exec = false;
		if (!fresh || !fresh->awaits_exec || draft->config.on_exec)
			continue;
		fresh->onexec_ns = step->onexec_ns;
		step->forgets_exec =
			descendants_execs(plan->descendants, step->onexec_ns) == EXECS_UNKNOWN;
		fresh->awaits_exec = !step->forgets_exec;
	}
}

static int open_counters(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;
	const uint64_t refreshes = bank->refreshes;

	if (!opens_unlocked(plan))
		return plan_open(plan, err);
	pthread_mutex_unlock(&bank->lock);
	int result = plan_open(plan, err);
	pthread_mutex_lock(&bank->lock);
	if (result == 0)
		result = bank_check_present(bank, err);
	if (result == 0 && bank->target->kind == TARGET_PROCESS)
		skip_past_exec(plan);
	/* The new counters missed any hotplug or cgroup change during the opens. */
	if (bank->refreshes != refreshes)
		groups_lose_cpu(&bank->groups, ALL_CPUS);
	for (unsigned i = 0; result == 0 && bank->refreshes != refreshes && i < bank->slot_count;
	     i++) {
		struct counter *fresh = plan->steps[i].next.counter;

		if (fresh && fresh->ops->refresh)
			result = fresh->ops->refresh(fresh, ALL_CPUS, err);
	}
	return result;
}

static int execute(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;
	const struct target *target = plan->draft->target;
	/* Read before the opens, so that bank_sync_target sees a change during them. */
	const uint64_t cgroup = plan->retarget && target->cgroup ? cgroup_id(target) : 0;
	int result = open_counters(plan, err);

	if (result == 0 && !plan->draft->is_dry_run) {
		plan_charges(plan);
		result = quota_exchange(bank->charges, plan->charges, bank->slot_count + 1, err);
	}
	if (result < 0) {
		plan_abandon(plan);
		return -1;
	}
	if (plan->recorder)
		recorder_expect_restart(plan->recorder, true);
	plan_save(plan);
	bank->is_switching = true;
	result = plan_switch(plan, err);
	if (result == 0)
		commit(plan, cgroup);
	else
		quota_restore(bank->charges, plan->charges, bank->slot_count + 1);
	if (plan->recorder)
		recorder_expect_restart(plan->recorder, false);
	bank->is_switching = false;
	bank->finished_edit = MAX(bank->finished_edit, plan->draft->began_ns);
	if (result == 0)
		bank->applied_edit = plan->draft->began_ns;
	bank_save(bank);
	state_run_deferred(&bank->closes);
	plan_stop_replaced(plan);
	return result;
}

static int configure_and_execute(struct plan *plan, struct error *err)
{
	struct source *source = plan->bank->source;
	struct error ignored;

	if (plan->reconfigure && source->ops->configure(source, &plan->draft->options, err) < 0)
		return -1;
	const int result = execute(plan, err);
	if (result < 0 && plan->reconfigure)
		source->ops->configure(source, &plan->bank->options, &ignored);
	return result;
}

int bank_apply_and_unlock(struct bank *bank, struct draft *draft, struct error *err)
{
	const bool retarget = draft->target != bank->target;
	struct plan plan = {
		bank,
		draft,
		retarget,
		.reconfigure = bank->source->ops->configure && !draft->is_dry_run &&
			       (draft->options.interval_ns != bank->options.interval_ns ||
				strcmp(draft->options.metricset, bank->options.metricset) != 0),
		.steps = allocate(bank->slot_count * sizeof(struct step), err),
		.charges = allocate((bank->slot_count + 1) * sizeof(struct charge), err),
	};

	if (!plan.steps || !plan.charges) {
		bank_unlock(bank);
		free(plan.steps);
		free(plan.charges);
		return -1;
	}
	plan.recorder = recorder_ref(bank->recorder);
	plan.descendants = retarget ? NULL : descendants_ref(bank->descendants);
	const int result = plan_steps(&plan, err) < 0 ? -1 : configure_and_execute(&plan, err);
	bank_unlock(bank);
	plan_close(&plan);
	free(plan.steps);
	free(plan.charges);
	return result;
}

/*
 * Makes a bank match a draft. New counters are opened beside the old, stopped; then the old stop
 * and the new start. Up to there everything can be undone, and after it nothing can fail.
 */
#include "pmc/bank_state.h"
#include "pmc/base/clock.h"
#include "pmc/rules.h"
#include "pmc/sample/recorder.h"
#include "pmc/tasks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_ATTACH_TRIES = 16
};
#define MAX_ATTACH_NS (250 * NS_PER_MS)

struct step {
	bool reopen, stop, start;
	bool starved; /* the old counter is, which stopping or replacing it must not hide */
	struct counter *fresh;
	struct reading *cpu_offsets;
	bool started;
	struct reading before; /* of a counter that is kept, to take back a start */
};

struct plan {
	struct bank *bank;
	struct draft *draft;
	bool retarget, reconfigure, opens;
	struct step steps[MAX_SLOTS];
	struct charge charges[MAX_SLOTS + 1];
};

static bool same_counter(const struct slot_config *a, const struct slot_config *b)
{
	return event_same(a->event, b->event) && a->excluded_levels == b->excluded_levels &&
	       a->shared == b->shared && a->period == b->period && a->frequency == b->frequency &&
	       (a->stack == b->stack || !slot_samples(a)) &&
	       strcmp(a->filter ? a->filter : "", b->filter ? b->filter : "") == 0;
}

static bool is_led(const struct slot_config *config)
{
	return config->event && config->event->flags & EVENT_LED;
}

static int plan_steps(struct plan *plan, struct error *err)
{
	const struct bank *bank = plan->bank;
	const struct draft *draft = plan->draft;
	bool regroup = false;

	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		plan->steps[i].reopen = plan->retarget || plan->reconfigure ||
					!same_counter(&bank->slots[i].config, config);
		regroup |= plan->steps[i].reopen && is_led(config);
	}
	/* A group on a task takes no member once the task has forked, so it is made anew. */
	regroup &= draft->target->kind == TARGET_PROCESS;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;
		struct slot *slot = &plan->bank->slots[i];
		struct step *step = &plan->steps[i];
		struct tally row = { 0 };

		if (slot->counter && slot->config.enabled &&
		    (draft->slots[i].restart || !config->enabled || step->reopen))
			slot_tally(slot, ALL_CPUS, 0, &row, err);
		step->reopen |= regroup && is_led(config);
		step->starved = row.state == STATE_STARVED && !slot->config.shared;
		step->start = config->enabled &&
			      (step->reopen || !slot->config.enabled ||
			       (draft->slots[i].restart && row.state == STATE_STARVED));
		step->stop =
			slot->config.enabled && (step->reopen || !config->enabled || step->start);
		plan->opens |= step->reopen && config->event;
		if (config->event && (step->reopen || step->start) &&
		    (rules_check_sense(draft, config, err) < 0 ||
		     rules_check_rights(draft, config, err) < 0))
			return -1;
	}
	return 0;
}

static void close_fresh(struct plan *plan)
{
	for (unsigned i = 0; i < plan->bank->slot_count; i++) {
		struct step *step = &plan->steps[i];

		if (step->fresh)
			step->fresh->ops->close(step->fresh);
		free(step->cpu_offsets);
		step->fresh = NULL;
		step->cpu_offsets = NULL;
	}
}

/* One more than the highest CPU that a counter on this target can have a share on. */
static int count_cpus(const struct target *target)
{
	return target->kind == TARGET_CPUS || target->kind == TARGET_CGROUP ? target->cpu_limit : 0;
}

static int open_one(struct plan *plan, struct counter_spec *spec, struct error *err)
{
	struct bank *bank = plan->bank;
	struct step *step = &plan->steps[spec->slot];
	const size_t cpus = (size_t)count_cpus(spec->target);

	if (slot_samples(spec->config) && !bank->recorder &&
	    !(bank->recorder = recorder_create(spec->options->buffer_bytes, err)))
		return -1;
	spec->recorder = slot_samples(spec->config) ? bank->recorder : NULL;
	if (cpus && !(step->cpu_offsets = calloc(cpus, sizeof(struct reading))))
		return fail_memory(err);
	step->fresh = bank->source->ops->open(bank->source, spec, err);
	if (!step->fresh)
		return -1;
	if (step->fresh->descriptors > spec->max_descriptors)
		return quota_refuse(RESOURCE_DESCRIPTORS, err);
	spec->max_descriptors -= step->fresh->descriptors;
	return 0;
}

static int open_fresh(struct plan *plan, const struct task_list *tasks, struct error *err)
{
	struct draft *draft = plan->draft;
	struct counter_spec spec = {
		.options = &draft->options,
		.target = draft->target,
		.caller = &draft->caller,
		.max_descriptors = draft->caller.privileged
					   ? UINT_MAX
					   : (unsigned)quotas[RESOURCE_DESCRIPTORS].limit,
		.tasks = tasks,
		.groups = &plan->bank->groups,
	};

	for (spec.slot = 0; spec.slot < draft->slot_count; spec.slot++) {
		spec.config = &draft->slots[spec.slot].config;
		if (plan->steps[spec.slot].reopen && spec.config->event &&
		    open_one(plan, &spec, err) < 0)
			return -1;
	}
	return 0;
}

/*
 * Only tasks that were listed before the first open are attached, so none can also inherit a
 * counter and count twice. One that appears meanwhile may or may not have inherited, so the
 * attach is tried again until none does.
 */
static int open_on_process(struct plan *plan, struct error *err)
{
	const struct target *target = plan->draft->target;
	const uint64_t deadline = clock_now_ns() + MAX_ATTACH_NS;
	struct task_list tasks = { 0 };

	if (target_has_ended(target))
		return fail(err, ESRCH, "process %d has exited; give the bank a new target first",
			    target->pid);
	/* The first scan is the slow one. */
	int changed = tasks_scan(&tasks, target, err);
	for (unsigned tries = 0; changed > 0 && tries < MAX_ATTACH_TRIES; tries++) {
		if (tries > 0 && clock_now_ns() > deadline)
			break;
		close_fresh(plan);
		plan->bank->groups.attach++;
		if (tasks_scan(&tasks, target, err) < 0 || open_fresh(plan, &tasks, err) < 0)
			changed = -1;
		else
			changed = tasks_scan(&tasks, target, err);
	}
	if (changed >= 0 && tasks.count == 0)
		changed = fail(err, ESRCH, "process %d has exited", target->pid);
	plan->draft->unsettled = changed > 0 || (plan->draft->unsettled && !plan->retarget);
	tasks_free(&tasks);
	return changed < 0 ? -1 : 0;
}

/* Whoever opens a slot pays for it. The bank's samples are paid for while any are kept. */
static void plan_charges(struct plan *plan)
{
	const struct bank *bank = plan->bank;
	const struct draft *draft = plan->draft;
	const uid_t uid = payer(&draft->caller);
	struct charge *samples = &plan->charges[bank->slot_count];
	bool sampling = false, forgets_all = true;

	memcpy(plan->charges, bank->charges, (bank->slot_count + 1) * sizeof(struct charge));
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;
		const struct step *step = &plan->steps[i];
		struct charge *charge = &plan->charges[i];

		sampling |= slot_samples(config);
		forgets_all &= draft->slots[i].forget;
		if (step->reopen)
			*charge = (struct charge){ 0 };
		if (!step->fresh)
			continue;
		charge->uid = uid;
		charge->amounts[RESOURCE_DESCRIPTORS] = step->fresh->descriptors;
		charge->amounts[RESOURCE_HARDWARE_COUNTERS] =
			config->event->flags & EVENT_HARDWARE && !config->shared && !is_led(config);
		if (slot_samples(config))
			samples->uid = uid;
	}
	if (draft->options.buffer_bytes > bank->options.buffer_bytes)
		samples->uid = uid;
	uint64_t *bytes = &samples->amounts[RESOURCE_BUFFER_BYTES];
	if (forgets_all || !bank->recorder || recorder_bytes(bank->recorder) == 0)
		*bytes = 0;
	if (sampling && draft->options.buffer_bytes > *bytes)
		*bytes = draft->options.buffer_bytes;
}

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
	struct error ignored;

	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = next_counter(plan, i);
		const struct step *step = &plan->steps[i];
		struct reading after;

		if (step->started)
			counter->ops->stop(counter);
		if (step->start && !step->reopen &&
		    counter->ops->read(counter, ALL_CPUS, &after, &ignored) == 0)
			bank->slots[i].offset.count -= after.count - step->before.count;
	}
	for (unsigned i = 0; i < bank->slot_count; i++) {
		bank->slots[i].starved |= plan->steps[i].starved;
		if (plan->steps[i].stop)
			resume(&bank->slots[i]);
	}
}

static int switch_counters(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;

	for (unsigned i = 0; i < bank->slot_count; i++)
		if (plan->steps[i].stop)
			bank->slots[i].counter->ops->stop(bank->slots[i].counter);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = bank->slots[i].counter;
		struct step *step = &plan->steps[i];

		if (step->start && !step->reopen &&
		    counter->ops->read(counter, ALL_CPUS, &step->before, err) < 0)
			step->before = bank->slots[i].latest;
	}
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = next_counter(plan, i);
		struct step *step = &plan->steps[i];

		step->started = step->start && counter->ops->start(counter, err) == 0;
		if (step->start && !step->started) {
			undo_switch(plan);
			return -1;
		}
	}
	return 0;
}

static void replace_counter(struct slot *slot, struct step *step, int cpu_count)
{
	struct counter *old = slot->counter;
	struct reading *old_offsets = slot->cpu_offsets;

	slot_absorb(slot);
	if (old_offsets && step->cpu_offsets && cpu_count == slot->cpu_count)
		memcpy(step->cpu_offsets, old_offsets, (size_t)cpu_count * sizeof(*old_offsets));
	slot->counter = step->fresh;
	slot->cpu_offsets = step->cpu_offsets;
	slot->cpu_count = step->cpu_offsets ? cpu_count : 0;
	slot->latest = (struct reading){ .state = STATE_ON };
	/* The old ones go the way of any that were not used. */
	step->fresh = old;
	step->cpu_offsets = old_offsets;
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
		if (drafts[i].forget)
			bank->slots[i].enabled_ns = 0;
		if (drafts[i].rewind)
			slot_rewind(&bank->slots[i], plan->steps[i].reopen && !paused[i]);
	}
	groups_end_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++)
		if (paused[i])
			resume(&bank->slots[i]);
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
	if (step->reopen)
		replace_counter(slot, step, count_cpus(plan->draft->target));
	slot->config = draft->config;
	draft->config = old;
	slot->loaded = draft->loaded;
	slot->starved |= step->starved;
	/* The count is whole again if it starts afresh, and taken as it is on an enable. */
	if ((step->start && draft->restart) || (draft->forget && (step->stop || !old.enabled)))
		slot->starved = false;
}

static void commit(struct plan *plan)
{
	struct bank *bank = plan->bank;
	struct draft *draft = plan->draft;
	struct target *old_target = bank->target;

	if (plan->retarget)
		bank->ended_ns = 0;
	if (plan->opens)
		bank->cgroup = UINT64_MAX;
	for (unsigned i = 0; i < bank->slot_count; i++)
		commit_slot(plan, i);
	rewind_slots(plan);
	bank->target = draft->target;
	draft->target = old_target;
	bank->options = draft->options;
	bank->unsettled = draft->unsettled && bank->target->kind == TARGET_PROCESS;
	if (bank->recorder)
		recorder_set_limit(bank->recorder, bank->options.buffer_bytes);
	memcpy(bank->charges, plan->charges, (bank->slot_count + 1) * sizeof(struct charge));
}

static int open_and_switch(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;
	const bool on_process = plan->draft->target->kind == TARGET_PROCESS;

	if (plan->opens &&
	    (on_process ? open_on_process(plan, err) : open_fresh(plan, NULL, err)) < 0)
		return -1;
	plan_charges(plan);
	if (quota_exchange(bank->charges, plan->charges, bank->slot_count + 1, err) < 0)
		return -1;
	if (switch_counters(plan, err) == 0)
		return 0;
	quota_restore(bank->charges, plan->charges, bank->slot_count + 1);
	return -1;
}

int bank_apply(struct bank *bank, struct draft *draft, struct error *err)
{
	struct source *source = bank->source;
	struct plan plan = {
		.bank = bank,
		.draft = draft,
		.retarget = draft->target != bank->target,
		.reconfigure = source->ops->configure &&
			       (draft->options.interval_ns != bank->options.interval_ns ||
				strcmp(draft->options.metricset, bank->options.metricset) != 0),
	};
	struct error ignored;

	if (plan_steps(&plan, err) < 0 ||
	    (plan.reconfigure && source->ops->configure(source, &draft->options, err) < 0))
		return -1;
	const int result = open_and_switch(&plan, err);
	if (result == 0)
		commit(&plan);
	close_fresh(&plan);
	if (result < 0 && plan.reconfigure)
		source->ops->configure(source, &bank->options, &ignored);
	return result;
}

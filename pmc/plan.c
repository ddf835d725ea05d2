#include "pmc/plan.h"

#include "pmc/base/thread.h"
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

static bool same_counter(const struct slot_config *a, const struct slot_config *b)
{
	return event_same(a->event, b->event) && a->excluded_levels == b->excluded_levels &&
	       a->shared == b->shared && a->period == b->period && a->frequency == b->frequency &&
	       (a->stack == b->stack || !slot_samples(a)) &&
	       strcmp(a->filter ? a->filter : "", b->filter ? b->filter : "") == 0;
}

/* The same event, by a name that may hold a path of the caller's, and that will be saved. */
static bool is_respelt(const struct slot_config *config, const struct slot_config *old)
{
	return old->event && strcmp(config->event->name, old->event->name) != 0;
}

static bool is_led(const struct slot_config *config)
{
	return config->event && config->event->flags & EVENT_LED;
}

static bool has_own_counter(const struct slot_config *config)
{
	return config->event && config->event->flags & EVENT_HARDWARE && !config->shared &&
	       !is_led(config);
}

static bool is_starved(struct slot *slot)
{
	struct error ignored;
	struct tally row;

	return slot_tally(slot, ALL_CPUS, 0, &row, &ignored) < 0 && row.state == STATE_STARVED;
}

static void plan_step(struct plan *plan, unsigned index)
{
	const struct slot_draft *draft = &plan->draft->slots[index];
	const struct slot_config *config = &draft->config;
	struct slot *slot = &plan->bank->slots[index];
	struct step *step = &plan->steps[index];
	const bool was_enabled = slot->config.enabled;
	/* A hardware counter can tell that it has been lost only while it runs. */
	const bool asks =
		was_enabled &&
		(config->enabled ? draft->restart : slot->config.event->flags & EVENT_HARDWARE);
	const bool starved =
		slot->counter && (step->reopen || draft->rewind || asks) && is_starved(slot);

	/* A count that starts afresh is whole, which takes a counter that never was starved. */
	step->reopen |= starved && draft->rewind && !config->enabled && !plan->bank->ended_ns;
	step->starved = starved && !slot->config.shared;
	step->start =
		config->enabled && (step->reopen || !was_enabled || (draft->restart && starved));
	step->stop = was_enabled && (step->start || !config->enabled);
	/* The kernel favours the older of two pinned events, so a latecomer must be the newest. */
	step->reopen |=
		step->start && has_own_counter(config) && target_has_cpus(plan->draft->target);
}

int plan_steps(struct plan *plan, struct error *err)
{
	struct draft *draft = plan->draft;
	bool regroup = false;

	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		plan->steps[i].reopen = plan->retarget || plan->reconfigure ||
					!same_counter(&plan->bank->slots[i].config, config);
		regroup |= plan->steps[i].reopen && is_led(config);
	}
	/* A group on a task takes no member once the task has forked, so it is made anew. */
	regroup &= draft->target->kind == TARGET_PROCESS;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		struct slot_config *config = &draft->slots[i].config;
		const struct slot_config *old = &plan->bank->slots[i].config;
		struct step *step = &plan->steps[i];

		step->reopen |= regroup && is_led(config);
		/* A line that gives the same options again takes nothing over from their user. */
		if (!step->reopen)
			config->intruder = old->intruder;
		plan_step(plan, i);
		if (step->reopen)
			thread_expect_delay();
		if (config->event && (step->reopen || step->start || is_respelt(config, old)) &&
		    (rules_check_sense(draft, config, err) < 0 ||
		     rules_check_rights(draft, config, err) < 0))
			return -1;
	}
	return 0;
}

static void close_fresh(struct step *step)
{
	if (step->fresh)
		step->fresh->ops->close(step->fresh);
	step->fresh = NULL;
}

void plan_close(struct plan *plan)
{
	for (unsigned i = 0; i < plan->bank->slot_count; i++) {
		close_fresh(&plan->steps[i]);
		free(plan->steps[i].cpus);
	}
}

/* What the opens of one line share. */
struct opening {
	struct counter_spec spec;
	struct task_list tasks;
	uint64_t deadline_ns;
};

static int open_counter(struct plan *plan, const struct counter_spec *spec, struct error *err)
{
	struct source *source = plan->bank->source;
	struct step *step = &plan->steps[spec->slot];

	close_fresh(step);
	step->fresh = source->ops->open(source, spec, err);
	return step->fresh ? 0 : -1;
}

/*
 * Only tasks that were listed before the first open are attached, so none can also inherit the
 * counter and count twice. One that appears meanwhile may or may not have inherited it, so the
 * attach is tried again until none does.
 */
static int open_on_process(struct plan *plan, struct opening *opening, struct error *err)
{
	const struct target *target = plan->draft->target;
	int changed, tries = 0;

	if (target_check_alive(target, err) < 0)
		return -1;
	if (opening->tasks.count == 0 && tasks_scan(&opening->tasks, target, err) < 0)
		return -1;
	do {
		if (open_counter(plan, &opening->spec, err) < 0 ||
		    (changed = tasks_scan(&opening->tasks, target, err)) < 0)
			return -1;
	} while (changed && ++tries < MAX_ATTACH_TRIES && clock_now_ns() < opening->deadline_ns);
	plan->draft->unsettled |= changed;
	return 0;
}

static int open_slot(struct plan *plan, struct opening *opening, struct error *err)
{
	struct counter_spec *spec = &opening->spec;
	struct bank *bank = plan->bank;
	struct step *step = &plan->steps[spec->slot];

	if (slot_samples(spec->config) && !bank->recorder &&
	    !(bank->recorder = recorder_create(spec->options->buffer_bytes, err)))
		return -1;
	spec->recorder = slot_samples(spec->config) ? bank->recorder : NULL;
	step->cpu_count = target_has_cpus(spec->target) ? spec->target->cpu_limit : 0;
	if (step->cpu_count &&
	    !(step->cpus = calloc((size_t)step->cpu_count, sizeof(struct ledger))))
		return fail_memory(err);
	if ((spec->target->kind == TARGET_PROCESS ? open_on_process(plan, opening, err)
						  : open_counter(plan, spec, err)) < 0)
		return -1;
	if (step->fresh->descriptors > spec->max_descriptors)
		return quota_refuse(RESOURCE_DESCRIPTORS, err);
	spec->max_descriptors -= step->fresh->descriptors;
	return 0;
}

/* What is left of the caller's quota, with what the slots that are replaced give back. */
static unsigned allowed_descriptors(const struct plan *plan)
{
	const uid_t uid = payer(&plan->draft->caller);

	if (uid == 0)
		return UINT_MAX;
	uint64_t allowed = quota_left(uid, RESOURCE_DESCRIPTORS);
	for (unsigned i = 0; i < plan->bank->slot_count; i++)
		if (plan->steps[i].reopen && plan->bank->charges[i].uid == uid)
			allowed += plan->bank->charges[i].amounts[RESOURCE_DESCRIPTORS];
	return (unsigned)allowed;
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
		charge->amounts[RESOURCE_HARDWARE_COUNTERS] = has_own_counter(config);
		if (slot_samples(config))
			samples->uid = uid;
	}
	if (draft->options.buffer_bytes > bank->options.buffer_bytes)
		samples->uid = uid;
	uint64_t *bytes = &samples->amounts[RESOURCE_BUFFER_BYTES];
	if (forgets_all || !bank->recorder || recorder_is_empty(bank->recorder))
		*bytes = 0;
	if (sampling && draft->options.buffer_bytes > *bytes)
		*bytes = draft->options.buffer_bytes;
}

int plan_open(struct plan *plan, struct error *err)
{
	struct draft *draft = plan->draft;
	struct opening opening = {
		.spec = { .options = &draft->options,
			  .target = draft->target,
			  .caller = &draft->caller,
			  .max_descriptors = allowed_descriptors(plan),
			  .tasks = &opening.tasks,
			  .groups = &plan->bank->groups },
		.deadline_ns = clock_now_ns() + MAX_ATTACH_NS,
	};
	int result = 0;

	draft->unsettled &= !plan->retarget;
	plan->bank->groups.attach++;
	for (unsigned i = 0; result == 0 && i < draft->slot_count; i++) {
		opening.spec.slot = i;
		opening.spec.config = &draft->slots[i].config;
		if (plan->steps[i].reopen && opening.spec.config->event)
			result = open_slot(plan, &opening, err);
	}
	tasks_free(&opening.tasks);
	if (result == 0)
		plan_charges(plan);
	return result;
}

/*
 * Stops and starts a plan's counters in one batch. A software counter runs until its replacement
 * does. A hardware counter must first free the PMU, which may leave a gap.
 */

#include "pmc/bank/plan.h"
#include "pmc/base/clock.h"
#include "pmc/keyed/keyer.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/descendants.h"

enum {
	MAX_PASSES = 5
};

/*
 * inherit_event() copies an event's state before adding the child to the list that
 * PERF_EVENT_IOC_ENABLE and DISABLE walk, so a task forked meanwhile keeps the old state. Each
 * further pass repairs such tasks, unless one of them is forking again.
 */
void end_batch_among_forks(struct groups *groups, struct descendants *descendants, pid_t writer)
{
	uint64_t pass_ns;
	int passes = 0;

	do
		pass_ns = descendants ? clock_now_ns() : 0;
	while (groups_run_batch(groups) && descendants && ++passes < MAX_PASSES &&
	       descendants_forked_since(descendants, pass_ns, writer));
	groups_drop_batch(groups);
}

void plan_end_batch(const struct plan *plan)
{
	end_batch_among_forks(&plan->bank->groups, plan->descendants, plan->draft->caller.thread);
}

/* Whether the count goes on from a running counter to another. */
static bool hands_over(const struct plan *plan, unsigned index)
{
	const struct step *step = &plan->steps[index];

	return step->stop && step->reopen && step->start && !plan->draft->slots[index].reload;
}

static void stop_counter(struct plan *plan, unsigned index)
{
	struct counter *counter = plan->bank->slots[index].counter;

	counter->ops->stop(counter);
	plan->steps[index].stopped = true;
}

static void complete_stops(const struct plan *plan)
{
	struct error ignored;

	for (unsigned i = 0; i < plan->bank->slot_count; i++) {
		const struct step *step = &plan->steps[i];

		if (step->stopped && (step->reopen || !step->start))
			counter_complete(plan->bank->slots[i].counter, &ignored);
	}
}

static void undo(struct plan *plan, uint64_t began_ns)
{
	struct bank *bank = plan->bank;
	struct error ignored;

	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++)
		if (plan->steps[i].started)
			plan_counter(plan, i)->ops->stop(plan_counter(plan, i));
	plan_end_batch(plan);
	complete_stops(plan);
	plan_abandon(plan);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct step *step = &plan->steps[i];
		struct slot *slot = &bank->slots[i];

		/* The rows of `top` keep what they have counted, so their slot must too. */
		if (step->start && !step->reopen)
			slot_mark(slot, *bank->options.by);
		slot->starved |= step->starved;
		if (!step->stopped)
			continue;
		counter_prepare(slot->counter);
		if (slot->counter->ops->start(slot->counter, &ignored) < 0 ||
		    counter_complete(slot->counter, &ignored) < 0)
			slot->starved = true;
		slot_doubt(slot, DOUBT_GAP, clock_now_ns() - began_ns);
	}
}

/* If a start may fail, the old software counters keep running until all have succeeded. */
static int start_counters(struct plan *plan, bool may_fail, struct error *err)
{
	struct bank *bank = plan->bank;
	int result = 0;

	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct step *step = &plan->steps[i];

		if (step->stop &&
		    (!bank->slots[i].counter->is_software || (step->start && !step->reopen) ||
		     (!may_fail && !hands_over(plan, i))))
			stop_counter(plan, i);
	}
	for (unsigned i = 0; result == 0 && i < bank->slot_count; i++) {
		struct counter *counter = plan_counter(plan, i);

		if (plan->steps[i].start)
			result = counter->ops->start(counter, err);
		plan->steps[i].started = plan->steps[i].start && result == 0;
	}
	plan_end_batch(plan);
	plan->switched_ns = clock_now_ns();
	for (unsigned i = 0; result == 0 && i < bank->slot_count; i++)
		if (plan->steps[i].start)
			result = counter_complete(plan_counter(plan, i), err);
	return result;
}

bool slot_stops_late(const struct bank *bank, const struct slot *slot,
		     const struct slot_config *next)
{
	return slot->counter->is_software && !slot_samples(&slot->config) && !slot_samples(next) &&
	       !slot_needs_keyer(&slot->config, &bank->options);
}

static void hand_over(struct plan *plan, unsigned index, uint64_t began_ns)
{
	struct slot *slot = &plan->bank->slots[index];
	struct step *step = &plan->steps[index];
	struct counter *old = slot->counter, *fresh = step->next.counter;

	if (step->stopped) {
		if (!fresh->started_idle)
			slot_doubt(slot, DOUBT_GAP, plan->switched_ns - began_ns);
		return;
	}
	const uint64_t moment_ns = slot_mark_both(slot, &step->next);
	step->marked = true;
	step->stops_late = slot_stops_late(plan->bank, slot, &plan->draft->slots[index].config);
	if (old->ops->keep_samples) {
		old->ops->keep_samples(old, 0, moment_ns);
		fresh->ops->keep_samples(fresh, moment_ns, NEVER);
	}
}

static void stop_overlapping(struct plan *plan)
{
	bool any = false;

	for (unsigned i = 0; i < plan->bank->slot_count; i++) {
		const struct step *step = &plan->steps[i];

		if (!step->stop || step->stopped || step->stops_late)
			continue;
		if (!any)
			groups_begin_batch(&plan->bank->groups);
		any = true;
		stop_counter(plan, i);
	}
	if (any)
		plan_end_batch(plan);
}

int plan_switch(struct plan *plan, struct error *err)
{
	struct bank *bank = plan->bank;
	bool may_fail = false, overlaps = false;

	for (unsigned i = 0; i < bank->slot_count; i++) {
		may_fail |= plan->steps[i].start && !plan_counter(plan, i)->is_software;
		overlaps |= plan->recorder && hands_over(plan, i);
	}
	/* Mark now, so that undo() can drop what these counters count from here. */
	for (unsigned i = 0; may_fail && i < bank->slot_count; i++)
		if (plan->steps[i].start && !plan->steps[i].reopen)
			slot_mark(&bank->slots[i], true);
	if (overlaps)
		recorder_hold_samples(plan->recorder, true);

	const uint64_t began_ns = clock_now_ns();
	const int result = start_counters(plan, may_fail, err);
	for (unsigned i = 0; result == 0 && i < bank->slot_count; i++)
		if (hands_over(plan, i))
			hand_over(plan, i, began_ns);
	if (result == 0)
		stop_overlapping(plan);

	if (overlaps)
		recorder_hold_samples(plan->recorder, false);
	if (result < 0)
		undo(plan, began_ns);
	else
		complete_stops(plan);
	return result;
}

void plan_stop_replaced(struct plan *plan)
{
	struct error ignored;

	for (struct step *step = plan->steps; step < plan->steps + plan->bank->slot_count; step++) {
		if (!step->stops_late)
			continue;
		step->next.counter->ops->stop(step->next.counter);
		counter_complete(step->next.counter, &ignored);
	}
}

void plan_abandon(const struct plan *plan)
{
	struct error ignored;

	for (unsigned i = 0; i < plan->bank->slot_count; i++)
		if (plan->steps[i].start && plan_counter(plan, i))
			counter_complete(plan_counter(plan, i), &ignored);
}

#include "pmc/bank/plan.h"

#include "pmc/bank/dry_run.h"
#include "pmc/bank/keyed.h"
#include "pmc/bank/rules.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/event/trial.h"
#include "pmc/keyed/keyer.h"
#include "pmc/perf/closer.h"
#include "pmc/perf/split.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/descendants.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_ATTACH_TRIES = 16
};
#define MAX_ATTACH_NS (250 * NS_PER_MS)

bool same_counter(const struct slot_config *a, const struct slot_config *b)
{
	return event_same(a->event, b->event) && a->excluded_levels == b->excluded_levels &&
	       a->shared == b->shared && slot_group(a) == slot_group(b) && a->period == b->period &&
	       a->frequency == b->frequency && (a->stack == b->stack || !slot_samples(a)) &&
	       strcmp(a->sum, b->sum) == 0 && same_text(a->filter, b->filter);
}

/* Another name for the same event may hold a path, and will be saved, so it is checked too. */
static bool is_renamed(const struct slot_config *config, const struct slot_config *old)
{
	return old->event && strcmp(config->event->name, old->event->name) != 0;
}

static bool is_pinned(const struct slot_config *config)
{
	return config->event && config->event->flags & EVENT_HARDWARE && !config->shared;
}

static bool is_starved(const struct bank *bank, struct slot *slot)
{
	struct error ignored;
	struct tally row;

	return slot_tally(slot, ALL_CPUS, &bank->clock, &row, &ignored) < 0 &&
	       row.state == STATE_STARVED;
}

static bool group_is_running(const struct bank *bank, unsigned group)
{
	for (unsigned i = 0; group && i < bank->slot_count; i++)
		if (bank->slots[i].config.enabled && slot_group(&bank->slots[i].config) == group)
			return true;
	return false;
}

static void plan_step(struct plan *plan, unsigned index)
{
	const struct slot_draft *draft = &plan->draft->slots[index];
	const struct slot_config *config = &draft->config;
	struct slot *slot = &plan->bank->slots[index];
	struct step *step = &plan->steps[index];
	const bool was_enabled = slot->config.enabled;
	/* A pinned event shows PERF_EVENT_STATE_ERROR only until it is disabled, so check now. */
	const bool asks =
		was_enabled && (config->enabled ? draft->restart
						: slot->config.event->flags & EVENT_HARDWARE ||
							  slot->counter->misses_cpus);
	const bool starved = slot->counter && (step->reopen || draft->reload || asks) &&
			     is_starved(plan->bank, slot);

	/* A starved event cannot be read for a new mark, so a reset replaces it. */
	step->reopen |= starved && draft->reload && !config->enabled && !plan->bank->clock.ended;
	step->reopen |=
		config->enabled && draft->restart && slot->counter && slot->counter->misses_cpus;
	step->starved = starved && !slot->config.shared;
	step->start = config->enabled && (step->reopen || !was_enabled ||
					  (draft->restart && (starved || slot->config.on_exec)));
	step->stop = was_enabled && (step->start || !config->enabled);
	/*
	 * The kernel schedules pinned events oldest first. Reopening keeps an old one from evicting
	 * another slot's.
	 */
	step->reopen |= step->start &&
			(target_has_cpus(plan->draft->target) || *plan->draft->options.by) &&
			(starved ||
			 (is_pinned(config) && !group_is_running(plan->bank, slot_group(config))));
	step->drops_samples =
		draft->reset && plan->bank->recorder &&
		(slot_samples(&slot->config) || recorder_has_slot(plan->bank->recorder, index));
}

/* Whether some slot of the group is reopened, which the others must then be too. */
static bool is_regrouped(const struct plan *plan, unsigned group)
{
	for (unsigned i = 0; group && i < plan->draft->slot_count; i++)
		if (plan->steps[i].reopen && slot_group(&plan->draft->slots[i].config) == group)
			return true;
	return false;
}

/*
 * enable_on_exec can be set only by perf_event_open. A hardware slot that no longer waits for it
 * must also leave the leader or the clocks that it shares with slots that do.
 */
static bool changes_exec(const struct slot_draft *draft, const struct slot *slot)
{
	const struct slot_config *config = &draft->config;

	if (config->on_exec)
		return draft->restart;
	if (slot->config.on_exec)
		return config->enabled && !slot->counter->is_software;
	/*
	 * PERF_EVENT_IOC_ENABLE starts a task with all its children. So while only some have called
	 * exec, the pause in a reload needs a descriptor for each.
	 */
	return slot->onexec_ns && config->enabled &&
	       (draft->restart || (draft->reload && (config->shared || slot_samples(config))));
}

/* Ends the wait of slots whose tasks have all called exec. Returns the onexec_ns of another. */
static uint64_t update_waits(struct bank *bank)
{
	uint64_t waiting_ns = 0;

	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++) {
		if (slot->onexec_ns && slot->onexec_ns != waiting_ns && !slot->config.on_exec &&
		    descendants_execs(bank->descendants, slot->onexec_ns) == EXECS_ALL)
			slot->onexec_ns = 0;
		if (slot->onexec_ns)
			waiting_ns = slot->onexec_ns;
	}
	return waiting_ns;
}

/* A slot that `set` adds to a running bank waits for the same tasks as the others. */
static uint64_t plan_onexec(const struct plan *plan, unsigned index, uint64_t waiting_ns,
			    uint64_t now_ns)
{
	const struct slot_draft *draft = &plan->draft->slots[index];
	const struct slot *slot = &plan->bank->slots[index];

	if (!draft->config.enabled || draft->restart || plan->retarget)
		return draft->config.on_exec ? now_ns : 0;
	if (slot->config.enabled)
		return slot->onexec_ns;
	return plan->steps[index].reopen ? waiting_ns : 0;
}

/* A user's sampler on CPUs admits threads with the rights that it was opened with. */
static bool changes_rights(const struct plan *plan, unsigned index)
{
	const struct caller *new = &plan->draft->caller;
	const struct slot_config *config = &plan->bank->slots[index].config;
	const struct credentials *a = &new->credentials, *b = &config->requester.credentials;

	return plan->steps[index].start && slot_samples(config) &&
	       !new->privileged &&new->uid == config->requester.uid &&
	       (new->gid != config->requester.gid || a->uid != b->uid || a->gid != b->gid ||
		a->label != b->label || a->user_namespace != b->user_namespace ||
		a->is_namespace_root != b->is_namespace_root || a->permitted != b->permitted ||
		a->effective != b->effective);
}

int plan_steps(struct plan *plan, struct error *err)
{
	const uint64_t waiting_ns = update_waits(plan->bank);
	uint64_t now_ns = 0;
	struct draft *draft = plan->draft;

	if (keyed_plan(plan, err) < 0)
		return -1;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot *slot = &plan->bank->slots[i];

		plan->steps[i].reopen |= plan->retarget || plan->reconfigure ||
					 changes_exec(&draft->slots[i], slot) ||
					 !same_counter(&slot->config, &draft->slots[i].config);
		plan_step(plan, i);
	}
	for (unsigned i = 0; i < draft->slot_count; i++) {
		struct slot_config *config = &draft->slots[i].config;
		const struct slot_config *old = &plan->bank->slots[i].config;
		struct step *step = &plan->steps[i];

		if (!step->reopen &&
		    (is_regrouped(plan, slot_group(config)) || changes_rights(plan, i))) {
			step->reopen = true;
			plan_step(plan, i);
		}
		if (config->on_exec && !now_ns)
			now_ns = clock_now_ns();
		step->onexec_ns = plan_onexec(plan, i, waiting_ns, now_ns);
		/* Repeating a slot's options does not change who requested them. */
		if (!step->reopen)
			config->requester = old->requester;
		if (step->reopen)
			thread_expect_delay();
		if (config->event && (step->reopen || step->start || is_renamed(config, old)) &&
		    (rules_check_options(draft, config, err) < 0 ||
		     rules_check_rights(draft, config, err) < 0))
			return -1;
		/* A cgroup's sampler filters for the user whom it was opened for. */
		if (!step->reopen && draft->target->kind == TARGET_CGROUP &&
		    config->requester.uid != old->requester.uid)
			return fail(err, EPERM,
				    "another user set up this slot's samples; clear it first");
	}
	return 0;
}

static void close_step(struct step *step)
{
	if (step->next.counter)
		step->next.counter->ops->close(step->next.counter);
	step->next.counter = NULL;
}

void plan_close(struct plan *plan)
{
	for (unsigned i = 0; i < plan->bank->slot_count; i++) {
		close_step(&plan->steps[i]);
		free(plan->steps[i].next.cpus);
		keyer_unref(plan->steps[i].keyer);
	}
	keyer_unref(plan->keyer);
	recorder_unref(plan->recorder);
	descendants_unref(plan->descendants);
}

/* The first slot that uses shared descriptors is charged for them. */
static unsigned charged_descriptors(const struct plan *plan, unsigned index)
{
	const struct counter *counter = plan_counter(plan, index);

	for (unsigned i = 0; counter->shared_with && i < index; i++)
		if (plan_counter(plan, i) &&
		    plan_counter(plan, i)->shared_with == counter->shared_with)
			return counter->descriptors;
	return counter->descriptors + counter->shared_descriptors;
}

/*
 * The kernel schedules a cgroup's pinned events among the CPU's own, oldest first, and once one
 * does not fit it fails all that are newer. So a user's cgroup must not be pinned, and neither must
 * an event that can never run beside the bank's others. On CPUs, `enable` refuses such an event.
 */
static void choose_yielders(struct plan *plan)
{
	const struct draft *draft = plan->draft;
	const enum target_kind kind = draft->target->kind;
	struct event *pinned[MAX_SLOTS];
	struct error ignored;
	size_t kept = 0, count;

	if ((kind != TARGET_PROCESS && kind != TARGET_CGROUP) || *draft->options.by)
		return;
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (is_pinned(&draft->slots[i].config) && !plan->steps[i].reopen &&
		    !plan_counter(plan, i)->yields)
			pinned[kept++] = draft->slots[i].config.event;
	count = kept;
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (is_pinned(&draft->slots[i].config) && plan->steps[i].reopen)
			pinned[count++] = draft->slots[i].config.event;

	const bool all_yield = kind == TARGET_CGROUP && payer(&draft->caller) != 0;
	if (!all_yield && (count == kept || count == 1 || trial_fits(pinned, count, &ignored) != 0))
		return;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		if (!is_pinned(config) || !plan->steps[i].reopen)
			continue;
		pinned[kept] = config->event;
		plan->steps[i].yields = all_yield || (!slot_group(config) &&
						      trial_fits(pinned, kept + 1, &ignored) == 0);
		kept += !plan->steps[i].yields;
	}
}

/* Two top-down groups cannot run at once, so a slot without `share` joins those that have it. */
static bool joins_shared_topdown(const struct draft *draft, const struct slot_config *config)
{
	for (unsigned i = 0; is_pinned(config) && slot_group(config) && i < draft->slot_count; i++)
		if (draft->slots[i].config.shared &&
		    slot_group(&draft->slots[i].config) == TOPDOWN_GROUP)
			return true;
	return false;
}

static int open_slot(struct plan *plan, struct counter_spec *spec, struct error *err)
{
	struct source *source = plan->bank->source;
	struct slot *next = &plan->steps[spec->slot].next;

	if (spec->config->event->flags & EVENT_TRACEPOINT)
		closer_throttle(payer(spec->caller));
	if (slot_samples(spec->config) && !plan->recorder &&
	    !(plan->recorder = recorder_create(spec->options->buffer_bytes, err)))
		return -1;
	spec->on_exec = spec->config->on_exec || plan->steps[spec->slot].onexec_ns;
	spec->yields =
		plan->steps[spec->slot].yields || joins_shared_topdown(plan->draft, spec->config);
	spec->recorder = slot_samples(spec->config) ? plan->recorder : NULL;
	next->cpu_count = target_has_cpus(spec->target) ? spec->target->cpu_limit : 0;
	if (next->cpu_count &&
	    !(next->cpus = calloc((size_t)next->cpu_count, sizeof(struct accumulator))))
		return fail_memory(err);
	if (plan->draft->is_dry_run)
		next->counter = dry_run_open(source, spec, err);
	else if (slot_needs_keyer(spec->config, spec->options))
		next->counter = keyer_open(plan->steps[spec->slot].keyer, spec, err);
	else
		next->counter = source->ops->open(source, spec, err);
	if (!next->counter && err->code != EDQUOT)
		return -1;
	const unsigned descriptors = next->counter ? charged_descriptors(plan, spec->slot) : 0;
	if (!next->counter || descriptors > spec->max_descriptors)
		return spec->recorder && spec->tasks ? split_refuse(spec, err)
						     : quota_refuse(RESOURCE_DESCRIPTORS, err);
	spec->max_descriptors -= descriptors;
	return 0;
}

static bool opens(const struct plan *plan, unsigned index)
{
	return plan->steps[index].reopen && plan->draft->slots[index].config.event;
}

static int open_slots(struct plan *plan, struct counter_spec spec, struct error *err)
{
	const struct draft *draft = plan->draft;

	spec.groups->attach++;
	for (unsigned i = 0; i < draft->slot_count; i++)
		close_step(&plan->steps[i]);
	for (spec.slot = 0; spec.slot < draft->slot_count; spec.slot++) {
		spec.config = &draft->slots[spec.slot].config;
		if (opens(plan, spec.slot) && open_slot(plan, &spec, err) < 0)
			return -1;
	}
	return 0;
}

/*
 * Only tasks that were listed before the first open are attached, so no task both inherits the
 * counter and gets its own. A task that appears meanwhile may or may not have inherited it, so the
 * attach is repeated until none appears.
 */
static int open_on_process(struct plan *plan, struct counter_spec spec, struct error *err)
{
	const uint64_t deadline_ns = clock_now_ns() + MAX_ATTACH_NS;
	struct task_list tasks = { 0 };
	int changed, opened = 0, tries = 0;

	if (target_check_alive(spec.target, err) < 0 ||
	    (!plan->descendants && descendants_create(&plan->descendants, err) < 0))
		return -1;
	spec.tasks = &tasks;
	spec.descendants = plan->descendants;
	changed = descendants_scan(spec.descendants, &tasks, spec.target, err);
	while (changed >= 0 && (tries == 0 || (changed && tries < MAX_ATTACH_TRIES &&
					       clock_now_ns() < deadline_ns))) {
		tries++;
		opened = open_slots(plan, spec, err);
		/* A fork between the opens of a group makes the kernel refuse the later ones. */
		if (opened < 0 && err->code != EOPNOTSUPP)
			break;
		tasks_await_forks(&tasks, spec.caller->thread);
		changed = descendants_scan(spec.descendants, &tasks, spec.target,
					   opened < 0 ? &(struct error){ 0 } : err);
	}
	if (opened < 0)
		changed = -1;
	tasks_free(&tasks);
	const bool may_lack_orphans = descendants_are_incomplete(spec.descendants);
	for (unsigned i = 0; changed >= 0 && i < plan->draft->slot_count; i++)
		if (opens(plan, i) &&
		    (changed || (may_lack_orphans && !plan->draft->slots[i].reset)))
			plan->steps[i].next.counter->misses_tasks = true;
	return changed < 0 ? -1 : 0;
}

/* The rest of the caller's quota, plus the descriptors of the counters to be replaced. */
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

static bool is_all_topdown(const struct event *event)
{
	for (size_t i = 0; i < event->part_count; i++)
		if (!event->parts[i].leader_config)
			return false;
	return true;
}

/*
 * Top-down events take one counter between them. On a hybrid CPU, those that the other type of core
 * has too take one each there.
 */
static bool takes_counter(const struct draft *draft, unsigned index)
{
	if (!is_all_topdown(draft->slots[index].config.event))
		return true;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *other = &draft->slots[i].config;

		if (is_pinned(other) && slot_group(other) == TOPDOWN_GROUP &&
		    (i < index || !is_all_topdown(other->event)))
			return false;
	}
	return true;
}

/* Charges each new counter to the caller. The buffer stays charged while it holds samples. */
void plan_charges(struct plan *plan)
{
	const struct bank *bank = plan->bank;
	const struct draft *draft = plan->draft;
	const uid_t uid = payer(&draft->caller);
	struct charge *samples = &plan->charges[bank->slot_count];
	bool sampling = false, resets_all = true;

	memcpy(plan->charges, bank->charges, (bank->slot_count + 1) * sizeof(struct charge));
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;
		const struct step *step = &plan->steps[i];
		struct charge *charge = &plan->charges[i];

		sampling |= slot_samples(config);
		resets_all &= draft->slots[i].reset;
		if (step->reopen)
			*charge = (struct charge){ 0 };
		if (!plan_counter(plan, i))
			continue;
		charge->amounts[RESOURCE_DESCRIPTORS] = charged_descriptors(plan, i);
		charge->amounts[RESOURCE_HARDWARE_COUNTERS] =
			is_pinned(config) && takes_counter(draft, i);
		if (!step->reopen)
			continue;
		charge->uid = uid;
		if (slot_samples(config))
			samples->uid = uid;
	}
	if (draft->options.buffer_bytes > bank->options.buffer_bytes)
		samples->uid = uid;
	uint64_t *bytes = &samples->amounts[RESOURCE_BUFFER_BYTES];
	if (resets_all || !plan->recorder || recorder_is_empty(plan->recorder))
		*bytes = 0;
	if (sampling && draft->options.buffer_bytes > *bytes)
		*bytes = draft->options.buffer_bytes;
}

int plan_open(struct plan *plan, struct error *err)
{
	struct draft *draft = plan->draft;
	bool any = false;

	for (unsigned i = 0; i < draft->slot_count; i++)
		any |= opens(plan, i);
	if ((any || plan->rekey) && keyed_load(plan, err) < 0)
		return -1;
	if (any) {
		const struct counter_spec spec = { .options = &draft->options,
						   .target = draft->target,
						   .caller = &draft->caller,
						   .max_descriptors = allowed_descriptors(plan),
						   .groups = &plan->bank->groups };

		choose_yielders(plan);
		if ((spec.target->kind == TARGET_PROCESS ? open_on_process : open_slots)(plan, spec,
											 err) < 0)
			return -1;
	}
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (plan->steps[i].start)
			counter_prepare(plan_counter(plan, i));
	return 0;
}

/* Keeps a bank's counters on its target while CPUs, cgroups and processes come and go. */

#include "pmc/bank/plan.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/cgroup_watch.h"
#include "pmc/target/descendants.h"
#include "pmc/target/monitor.h"

#include <sys/param.h>

#define FIRST_RETRY_NS (20 * NS_PER_MS)
#define LONGEST_RETRY_NS (500 * NS_PER_MS)

static bank_reporter *reporter;

void banks_report_to(bank_reporter *report)
{
	reporter = report;
}

static void schedule_retry(struct bank *bank, const struct error *err)
{
	bank->refresh_error_is_new |= bank->refresh_error.code != err->code;
	bank->refresh_error = *err;
	bank->retry_ns = MIN(MAX(2 * bank->retry_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS);
	timer_arm(&bank->retry_timer,
		  bank->refresh_error_is_new ? 0 : clock_now_ns() + bank->retry_ns);
}

/* Sets `split` if a kernel group started before all its slots had joined it. */
static bool refresh_slots(struct bank *bank, int lost_cpu, bool only_grouped, bool *split,
			  struct error *err)
{
	bool followed = true;

	groups_lose_cpu(&bank->groups, lost_cpu);
	groups_hold(&bank->groups);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = bank->slots[i].counter;

		if (counter && counter->ops->refresh &&
		    (!only_grouped || slot_group(&bank->slots[i].config)) &&
		    counter->ops->refresh(counter, lost_cpu, err) < 0)
			followed = false;
	}
	*split = groups_release(&bank->groups);
	return followed;
}

static void release_closes(struct bank *bank)
{
	state_release_closes(bank->is_switching ? &bank->closes : NULL);
}

static bool refresh_counters(struct bank *bank, int lost_cpu)
{
	struct error err;
	bool split;

	thread_expect_delay();
	bank->refreshes += lost_cpu != SAME_CPUS;
	state_hold_closes();
	bool followed = refresh_slots(bank, lost_cpu, false, &split, &err);
	if (split)
		followed &= refresh_slots(bank, ALL_CPUS, true, &split, &err);
	if (!followed)
		schedule_retry(bank, &err);
	bank_save(bank);
	release_closes(bank);
	return followed;
}

static void set_clock_running(struct bank *bank, bool runs)
{
	const uint64_t now_ns = clock_now_ns();

	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++) {
		slot_update_time(slot, &bank->clock, now_ns);
		slot->enabled_since_ns = now_ns;
	}
	bank->clock.stopped_ns = runs ? 0 : now_ns;
}

/* Unlike perf_event, BPF counts a task up to its last context switch, which follows the pidfd. */
static void handle_exit(struct bank *bank)
{
	const bool is_last = !descendants_survive(bank->descendants, bank->target->pid);
	struct error ignored;
	struct tally row;

	set_clock_running(bank, false);
	bank->clock.ended = true;
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++) {
		if (!slot->counter)
			continue;
		slot_tally(slot, ALL_CPUS, &bank->clock, &row, &ignored);
		slot->count_at_end = is_last ? NOTHING_RUNS_ON : row.count;
		slot->missed_exec = slot->config.on_exec;
		slot->onexec_ns = 0;
	}
	bank_save(bank);
}

/* Starts the clock of each slot whose counter enable_on_exec has started. */
static void follow_exec(struct bank *bank)
{
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++) {
		if (!slot->config.on_exec || !slot_has_run(slot))
			continue;
		const uint64_t exec_ns = descendants_first_exec(bank->descendants);
		slot->config.on_exec = slot->missed_exec = false;
		slot->queued_ns = slot->enabled_since_ns = MAX(slot->enabled_since_ns, exec_ns);
		bank_save(bank);
	}
}

void bank_sync_target(struct bank *bank)
{
	const bool ends = !bank->clock.ended && target_has_ended(bank->target);

	follow_exec(bank);
	if (ends)
		handle_exit(bank);
	if (bank->target->kind != TARGET_CGROUP)
		return;
	const uint64_t cgroup = cgroup_id(bank->target);
	if (cgroup == bank->cgroup)
		return;
	refresh_counters(bank, NO_CPU);
	set_clock_running(bank, cgroup != 0);
	/* If the cgroup was removed during the opens, it may have had no counters. */
	if (cgroup && cgroup_id(bank->target) == cgroup)
		cgroup_watch_note_cgroup(bank->target->watch);
	bank->cgroup = cgroup;
	bank_save(bank);
}

void bank_follow_cpus(struct bank *bank, int lost_cpu)
{
	GUARD(&bank->lock);
	if (!bank->retired)
		refresh_counters(bank, lost_cpu);
}

static bool follow_cgroup(struct bank *bank)
{
	struct error err;

	cgroup_watch_set_key(bank->target->watch, bank->key);
	const bool watched = cgroup_monitor(bank->target, &err) == 0;
	if (!watched)
		schedule_retry(bank, &err);
	bank_sync_target(bank);
	const bool unseen = cgroup_watch_take_unseen(bank->target->watch);
	for (struct slot *slot = bank->slots; unseen && slot < bank->slots + bank->slot_count;
	     slot++)
		if (slot->config.enabled)
			slot_doubt(slot, DOUBT_LATE, 0);
	/* A chown during the opens may have left some counters closed, under the same id. */
	if (!bank->target->chooser.privileged)
		refresh_counters(bank, SAME_CPUS);
	bank_save(bank);
	return watched;
}

static void follow_process(struct bank *bank)
{
	bank_sync_target(bank);
	if (!bank->clock.ended)
		monitor_key_process(bank->target->pidfd, bank->key);
}

void bank_follow_target(struct bank *bank, uint64_t key)
{
	GUARD(&bank->lock);
	const enum target_kind kind = bank->retired ? TARGET_NONE : bank->target->kind;
	bank->key = key;
	if (kind == TARGET_CGROUP)
		follow_cgroup(bank);
	else if (kind == TARGET_PROCESS)
		follow_process(bank);
}

/* ENOSPC is inotify's limit on watches. Other errors starve the slot until the next enable. */
static bool is_transient(int code)
{
	return is_shortage(code) || code == ENOSPC;
}

void bank_poll(struct bank *bank)
{
	uint64_t due_ns = NEVER;

	state_hold_closes();
	for (unsigned i = 0; !bank->retired && i < bank->slot_count; i++) {
		struct counter *counter = bank->slots[i].counter;

		if (bank->slots[i].config.enabled && counter->ops->poll) {
			const uint64_t again_ns = counter->ops->poll(counter);

			due_ns = MIN(due_ns, again_ns);
		}
	}
	if (due_ns != NEVER) {
		timer_arm(&bank->retry_timer, due_ns);
		bank_save(bank);
	}
	release_closes(bank);
}

void bank_retry(struct timer *timer)
{
	struct bank *bank = CONTAINER_OF(timer, struct bank, retry_timer);

	pthread_mutex_lock(&bank->lock);
	const struct error error = bank->refresh_error;
	const bool reports = bank->refresh_error_is_new && !bank->retired && reporter;
	const uid_t chooser = reports ? bank->target->chooser.uid : 0;
	bank->refresh_error_is_new = false;
	if (bank->retired || !is_transient(error.code) ||
	    ((!bank->target->cgroup || !bank->key || follow_cgroup(bank)) &&
	     refresh_counters(bank, NO_CPU))) {
		bank->refresh_error.code = 0;
		bank->retry_ns = 0;
	}
	bank_poll(bank);
	pthread_mutex_unlock(&bank->lock);
	if (reports)
		reporter(bank->name, chooser, &error);
}

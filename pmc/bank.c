#include "pmc/bank_state.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/cgroup.h"
#include "pmc/interest.h"
#include "pmc/monitor.h"
#include "pmc/perf/closer.h"
#include "pmc/sample/recorder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define QUICK_NS (200 * NS_PER_US)

struct bank *bank_create(const char *name, struct source *source, struct target *target,
			 unsigned slot_count, struct error *err)
{
	const bool fixed = target;

	if (!target && !(target = target_create(TARGET_NONE, err)))
		return NULL;
	struct bank *bank = calloc(1, sizeof(*bank) + slot_count * sizeof(struct slot));
	struct charge *charges = calloc(slot_count + 1, sizeof(*charges));
	if (!bank || !charges) {
		free(bank);
		free(charges);
		target_unref(target);
		(void)fail_memory(err);
		return NULL;
	}
	snprintf(bank->name, sizeof(bank->name), "%s", name);
	bank->source = source;
	bank->fixed = fixed;
	bank->slot_count = slot_count;
	bank->target = target;
	bank->options = DEFAULT_BANK_OPTIONS;
	bank->charges = charges;
	pthread_mutex_init(&bank->lock, NULL);
	return bank;
}

void bank_retire(struct bank *bank)
{
	pthread_mutex_lock(&bank->lock);
	for (unsigned i = 0; i < bank->slot_count && !bank->retired; i++) {
		struct slot *slot = &bank->slots[i];

		if (slot->config.enabled)
			slot->counter->ops->stop(slot->counter);
		if (slot->counter)
			slot->counter->ops->close(slot->counter);
		slot_config_free(&slot->config);
		free(slot->cpus);
		*slot = (struct slot){ 0 };
	}
	for (unsigned i = 0; i <= bank->slot_count && !bank->retired; i++)
		quota_return(&bank->charges[i]);
	recorder_unref(bank->recorder);
	target_unref(bank->target);
	bank->recorder = NULL;
	bank->target = NULL;
	bank->retired = true;
	pthread_mutex_unlock(&bank->lock);
}

void bank_destroy(struct bank *bank)
{
	bank_retire(bank);
	pthread_mutex_destroy(&bank->lock);
	free(bank->charges);
	free(bank);
}

const char *bank_name(const struct bank *bank)
{
	return bank->name;
}

struct source *bank_source(const struct bank *bank)
{
	return bank->source;
}

struct bank_options bank_options(struct bank *bank)
{
	pthread_mutex_lock(&bank->lock);
	const struct bank_options options = bank->options;
	pthread_mutex_unlock(&bank->lock);
	return options;
}

struct recorder *bank_recorder(struct bank *bank)
{
	pthread_mutex_lock(&bank->lock);
	struct recorder *recorder = recorder_ref(bank->recorder);
	pthread_mutex_unlock(&bank->lock);
	return recorder;
}

static void refresh_counters(struct bank *bank, int lost_cpu)
{
	thread_expect_delay();
	groups_lose_cpu(&bank->groups, lost_cpu);
	for (unsigned i = 0; i < bank->slot_count; i++) {
		struct counter *counter = bank->slots[i].counter;

		if (counter && counter->ops->refresh)
			counter->ops->refresh(counter, lost_cpu);
	}
}

static void note_end(struct bank *bank)
{
	struct error ignored;
	struct tally row;

	bank->ended_ns = clock_now_ns();
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->counter &&
		    slot_tally(slot, ALL_CPUS, bank->ended_ns, &row, &ignored) == 0)
			slot->count_at_end = row.count;
}

static bool may_be_slow(const struct bank *bank)
{
	return bank->was_slow || bank->recorder ||
	       (bank->target && bank->target->kind == TARGET_DEVICE);
}

static void catch_up(struct bank *bank)
{
	if (!bank->ended_ns && target_has_ended(bank->target))
		note_end(bank);
	if (bank->target->kind == TARGET_CGROUP) {
		const uint64_t cgroup = cgroup_id(bank->target);

		if (cgroup != bank->cgroup)
			refresh_counters(bank, NO_CPU);
		bank->cgroup = cgroup;
	}
}

int bank_lock(struct bank *bank, struct error *err)
{
	thread_lock(&bank->lock);
	bank->locked_ns = clock_now_ns();
	if (may_be_slow(bank))
		thread_expect_delay();
	if (bank->retired) {
		pthread_mutex_unlock(&bank->lock);
		return fail(err, ENODEV, "%s has been removed", bank->name);
	}
	catch_up(bank);
	return 0;
}

void bank_unlock(struct bank *bank)
{
	bank->was_slow = clock_now_ns() - bank->locked_ns > QUICK_NS;
	pthread_mutex_unlock(&bank->lock);
}

void bank_follow_cpus(struct bank *bank, int lost_cpu)
{
	pthread_mutex_lock(&bank->lock);
	refresh_counters(bank, lost_cpu);
	pthread_mutex_unlock(&bank->lock);
}

static void follow_cgroup(struct bank *bank, uint64_t key)
{
	struct error ignored;

	interest_set_key(bank->target->interest, key);
	cgroup_monitor(bank->target, &ignored);
	catch_up(bank);
	/* Its owner may have changed, and changed back, while the counters were opened in turn. */
	if (!bank->target->chooser.privileged)
		refresh_counters(bank, SAME_CPUS);
}

static void follow_process(struct bank *bank, uint64_t key)
{
	catch_up(bank);
	if (!bank->ended_ns)
		monitor_key_process(bank->target->pidfd, key);
}

void bank_follow_target(struct bank *bank, uint64_t key)
{
	pthread_mutex_lock(&bank->lock);
	const enum target_kind kind = bank->target ? bank->target->kind : TARGET_NONE;
	if (kind == TARGET_CGROUP)
		follow_cgroup(bank, key);
	else if (kind == TARGET_PROCESS)
		follow_process(bank, key);
	pthread_mutex_unlock(&bank->lock);
}

static struct draft *copy_config(const struct bank *bank, struct error *err)
{
	struct draft *draft =
		allocate(sizeof(*draft) + bank->slot_count * sizeof(draft->slots[0]), err);

	if (!draft)
		return NULL;
	draft->source = bank->source;
	draft->target = target_ref(bank->target);
	draft->fixed = bank->fixed;
	draft->unsettled = bank->unsettled;
	draft->cgroup_is_away = bank->target->kind == TARGET_CGROUP && !bank->cgroup;
	draft->options = bank->options;
	draft->slot_count = bank->slot_count;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];
		struct slot_draft *copy = &draft->slots[i];

		copy->config = slot->config;
		copy->config.filter = NULL;
		copy->loaded = slot->loaded;
		event_ref(copy->config.event);
		if (draft_filter(copy, slot->config.filter, err) < 0) {
			draft_free(draft);
			return NULL;
		}
	}
	return draft;
}

struct draft *bank_draft(struct bank *bank, struct error *err)
{
	if (bank_lock(bank, err) < 0)
		return NULL;
	struct draft *draft = copy_config(bank, err);
	pthread_mutex_unlock(&bank->lock);
	return draft;
}

int bank_edit(struct bank *bank, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err)
{
	int result = -1;

	closer_throttle(caller->privileged);
	if (bank_lock(bank, err) < 0)
		return -1;
	struct draft *draft = copy_config(bank, err);
	if (draft) {
		draft->caller = *caller;
		if (draft_begin(draft, err) == 0 && edit(draft, context, err) == 0)
			result = bank_apply(bank, draft, err);
	}
	bank_unlock(bank);
	draft_free(draft);
	return result;
}

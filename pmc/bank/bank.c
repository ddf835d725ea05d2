/* A bank's lifetime and locks, and the start of an edit. */

#include "pmc/bank/bank_state.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/perf/closer.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/descendants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void close_counters(struct bank *bank)
{
	struct error ignored;

	GUARD(&bank->edit_lock);
	closer_expect();
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++) {
		if (slot->counter) {
			slot->counter->ops->stop(slot->counter);
			counter_complete(slot->counter, &ignored);
			slot->counter->ops->close(slot->counter);
		}
		slot_config_free(&slot->config);
		free(slot->cpus);
		*slot = (struct slot){ 0 };
	}
	recorder_unref(bank->recorder);
	descendants_unref(bank->descendants);
	target_unref(bank->target);
	bank->recorder = NULL;
	bank->descendants = NULL;
	bank->target = NULL;
	closer_done();
}

static void bank_unref(struct bank *bank)
{
	if (--bank->references > 0)
		return;
	pthread_mutex_destroy(&bank->edit_lock);
	pthread_mutex_destroy(&bank->lock);
	free(bank->charges);
	free(bank);
}

static void close_later(struct timer *timer)
{
	struct bank *bank = CONTAINER_OF(timer, struct bank, close_timer);

	close_counters(bank);
	bank_unref(bank);
}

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
	bank->references = 1;
	bank->source = source;
	bank->fixed = fixed;
	bank->slot_count = slot_count;
	bank->target = target;
	bank->options = DEFAULT_BANK_OPTIONS;
	bank->charges = charges;
	bank->retry_timer.run = bank_retry;
	bank->close_timer.run = close_later;
	groups_init(&bank->groups);
	pthread_mutex_init(&bank->edit_lock, NULL);
	pthread_mutex_init(&bank->lock, NULL);
	return bank;
}

static bool is_large(const struct bank *bank)
{
	return bank->descriptors > MAX_QUICK_COUNTERS ||
	       descendants_count(bank->descendants) > MAX_QUICK_COUNTERS;
}

static bool is_being_edited(struct bank *bank)
{
	return pthread_mutex_trylock(&bank->edit_lock) != 0 ||
	       pthread_mutex_unlock(&bank->edit_lock) != 0;
}

void bank_retire(struct bank *bank)
{
	thread_lock(&bank->lock);
	if (bank->retired) {
		pthread_mutex_unlock(&bank->lock);
		return;
	}
	bank->retired = true;
	/* Free the PMU's counters now: a script may ask for them straight after rmdir. */
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->config.enabled && !slot->counter->is_software)
			slot->counter->ops->stop(slot->counter);
	for (unsigned i = 0; i <= bank->slot_count; i++)
		quota_return(&bank->charges[i]);
	const bool slow = is_large(bank) || is_being_edited(bank);
	pthread_mutex_unlock(&bank->lock);
	bank->references += slow;
	if (slow)
		timer_arm(&bank->close_timer, 0);
	else
		close_counters(bank);
}

void bank_destroy(struct bank *bank)
{
	bank_retire(bank);
	timer_cancel(&bank->retry_timer);
	bank_unref(bank);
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
	thread_lock(&bank->lock);
	const struct bank_options options = bank->options;
	pthread_mutex_unlock(&bank->lock);
	return options;
}

struct recorder *bank_recorder(struct bank *bank)
{
	thread_lock(&bank->lock);
	struct recorder *recorder = bank->retired ? NULL : recorder_ref(bank->recorder);
	pthread_mutex_unlock(&bank->lock);
	return recorder;
}

int bank_check_present(const struct bank *bank, struct error *err)
{
	return bank->retired ? fail(err, ENODEV, "%s has been removed", bank->name) : 0;
}

static bool may_be_slow(const struct bank *bank)
{
	bool slow = is_large(bank) || bank->recorder || bank->target->kind == TARGET_DEVICE;

	for (unsigned i = 0; i < bank->slot_count; i++)
		slow |= bank->slots[i].counter && bank->slots[i].slow;
	return slow;
}

int bank_lock(struct bank *bank, struct error *err)
{
	thread_lock(&bank->lock);
	if (bank_check_present(bank, err) < 0) {
		pthread_mutex_unlock(&bank->lock);
		return -1;
	}
	if (may_be_slow(bank))
		thread_expect_delay();
	bank_sync_target(bank);
	return 0;
}

void bank_unlock(struct bank *bank)
{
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
	draft->cgroup_is_away = bank->target->kind == TARGET_CGROUP && !bank->cgroup;
	draft->options = bank->options;
	draft->slot_count = bank->slot_count;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];
		struct slot_draft *copy = &draft->slots[i];

		copy->loaded = slot->loaded;
		draft->ended_before_exec |= slot->config.on_exec && bank->clock.ended;
		draft->misses_tasks |= slot->counter && slot->counter->misses_tasks;
		if (slot_config_copy(&copy->config, &slot->config, err) < 0) {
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
	bank_unlock(bank);
	return draft;
}

int bank_edit(struct bank *bank, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err)
{
	struct draft *draft = NULL;
	int result = -1;

	thread_lock(&bank->edit_lock);
	if (bank_lock(bank, err) == 0) {
		draft = copy_config(bank, err);
		if (draft)
			draft->caller = *caller;
		if (draft && draft_begin(draft, err) == 0 && edit(draft, context, err) == 0)
			result = bank_apply_and_unlock(bank, draft, err);
		else
			bank_unlock(bank);
	}
	pthread_mutex_unlock(&bank->edit_lock);
	draft_free(draft);
	return result;
}

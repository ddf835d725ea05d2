/* A bank's lifetime and locks, and the start of an edit. */

#include "pmc/bank/bank_state.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/keyed/keyer.h"
#include "pmc/perf/closer.h"
#include "pmc/sample/handover.h"
#include "pmc/sample/recorder.h"
#include "pmc/target/descendants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
	keyer_unref(bank->keyer);
	bank->keyer = NULL;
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
	metric_set_unref(bank->metrics);
	free(bank->marks);
	free(bank->charges);
	free(bank->slots);
	free(bank);
}

static void close_later(struct timer *timer)
{
	struct bank *bank = CONTAINER_OF(timer, struct bank, close_timer);

	close_counters(bank);
	bank_unref(bank);
}

/* The charge for samples stays the last. */
int bank_grow(struct bank *bank, unsigned count, struct error *err)
{
	if (count <= bank->slot_count)
		return 0;

	struct slot *slots = calloc(count, sizeof(*slots));
	struct charge *charges = calloc(count + 1, sizeof(*charges));

	if (!slots || !charges) {
		free(slots);
		free(charges);
		return fail_memory(err);
	}
	if (bank->slots) {
		memcpy(slots, bank->slots, bank->slot_count * sizeof(*slots));
		memcpy(charges, bank->charges, bank->slot_count * sizeof(*charges));
		charges[count] = bank->charges[bank->slot_count];
	}
	free(bank->slots);
	free(bank->charges);
	bank->slots = slots;
	bank->charges = charges;
	bank->slot_count = count;
	return 0;
}

struct bank *bank_create(const char *name, struct source *source, struct target *target,
			 unsigned slot_count, struct error *err)
{
	const bool fixed = target;

	if (!target && !(target = target_create(TARGET_NONE, err)))
		return NULL;
	struct bank *bank = allocate(sizeof(*bank), err);
	if (!bank || bank_grow(bank, 1, err) < 0) {
		free(bank);
		target_unref(target);
		return NULL;
	}
	snprintf(bank->name, sizeof(bank->name), "%s", name);
	bank->references = 1;
	bank->source = source;
	bank->fixed = fixed;
	bank->shown_slots = bank->given_slots = slot_count;
	bank->target = target;
	bank->options = DEFAULT_BANK_OPTIONS;
	bank->metric_slots = DEFAULT_METRIC_SLOTS;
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
	state_drop(RECORD_BANK, bank->record);
	state_drop(RECORD_EDIT, bank->record);
	recorder_drop_record(bank->recorder);
	state_drop(RECORD_TOGGLES, bank->record);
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

unsigned bank_slot_count(const struct bank *bank)
{
	return bank->shown_slots;
}

struct bank_options bank_options(struct bank *bank)
{
	thread_lock(&bank->lock);
	const struct bank_options options = bank->options;
	pthread_mutex_unlock(&bank->lock);
	return options;
}

struct history_options bank_history(struct bank *bank)
{
	GUARD(&bank->lock);
	return bank->options.history;
}

struct recorder *bank_recorder(struct bank *bank)
{
	thread_lock(&bank->lock);
	struct recorder *recorder = bank->retired ? NULL : recorder_ref(bank->recorder);
	pthread_mutex_unlock(&bank->lock);
	return recorder;
}

struct metric_set *bank_metrics(struct bank *bank)
{
	thread_lock(&bank->lock);
	struct metric_set *metrics = metric_set_ref(bank->metrics);
	pthread_mutex_unlock(&bank->lock);
	return metrics;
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
	bank_save_doubts(bank);
	pthread_mutex_unlock(&bank->lock);
}

/* Call draft_release even after a failure. */
static int copy_config(const struct bank *bank, struct draft *draft, struct error *err)
{
	bool awaits_exec = false;

	explicit_bzero(draft, offsetof(struct draft, options));
	if (!(draft->slots = allocate(bank->slot_count * sizeof(*draft->slots), err)))
		return -1;
	draft->source = bank->source;
	draft->target = target_ref(bank->target);
	draft->fixed = bank->fixed;
	draft->cgroup_is_away = bank->target->kind == TARGET_CGROUP && !bank->cgroup;
	bank_options_copy(&draft->options, &bank->options);
	draft->metrics = metric_set_ref(bank->metrics);
	draft->given_slots = bank->given_slots;
	draft->slot_count = bank->slot_count;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];
		struct slot_draft *copy = &draft->slots[i];

		copy->loaded = slot->loaded;
		copy->samples_cpus = slot->counter && slot->counter->samples_cpus;
		copy->lost_to_pause = slot->counter && slot->counter->lost_to_pause;
		awaits_exec |= slot->config.on_exec;
		draft->ended_before_exec |= slot->missed_exec;
		draft->misses_tasks |= slot->counter && slot->counter->misses_tasks;
		if (slot_config_copy(&copy->config, &slot->config, err) < 0)
			return -1;
	}
	draft->metric_slots.config = bank->metric_slots;
	draft->metric_slots.config.on_exec &= awaits_exec || !draft_has_metrics(draft);
	return 0;
}

struct draft *bank_copy_config(const struct bank *bank, struct error *err)
{
	struct draft *draft = allocate(sizeof(*draft), err);

	if (!draft || copy_config(bank, draft, err) == 0)
		return draft;
	draft_free(draft);
	return NULL;
}

struct draft *bank_draft(struct bank *bank, struct error *err)
{
	if (bank_lock(bank, err) < 0)
		return NULL;
	struct draft *draft = bank_copy_config(bank, err);
	bank_unlock(bank);
	return draft;
}

/* Whether the draft changes the metrics, or anything that their formulas depend on. */
static bool needs_binding(const struct bank *bank, const struct draft *draft)
{
	if (draft->has_requests || !draft_has_metrics(draft))
		return draft->has_requests;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct slot_config *old = &bank->slots[i].config;
		const struct slot_config *new = &draft->slots[i].config;

		if (old->event != new->event || old->excluded_levels != new->excluded_levels ||
		    !same_text(old->filter, new->filter) || !same_text(old->name, new->name))
			return true;
	}
	return draft->target != bank->target ||
	       draft->metric_slots.config.excluded_levels != bank->metric_slots.excluded_levels;
}

static unsigned count_awaiting_exec(const struct bank *bank)
{
	unsigned count = 0;

	for (unsigned i = 0; i < bank->slot_count; i++)
		count += bank->slots[i].config.on_exec;
	return count;
}

/* Drops the lock meanwhile, so that the bank can be read while tables are loaded. */
static int bind_metrics(struct bank *bank, struct draft *draft, struct error *err)
{
	if (!needs_binding(bank, draft))
		return 0;
	const unsigned awaiting = count_awaiting_exec(bank);
	bank_unlock(bank);
	thread_expect_delay();
	const int result = draft_bind(draft, draft->target != bank->target, err);
	thread_lock(&bank->lock);
	if (result < 0 || bank_check_present(bank, err) < 0)
		return -1;
	bank_sync_target(bank);
	/* The target has called exec meanwhile. Do not wait for a second. */
	if (count_awaiting_exec(bank) < awaiting && draft->target == bank->target)
		for (unsigned i = 0; i < draft->slot_count; i++)
			draft->slots[i].config.on_exec &= draft->slots[i].restart;
	return 0;
}

void bank_commit_metrics(struct bank *bank, struct draft *draft)
{
	struct metric_set *old = bank->metrics;
	unsigned shown = bank->slot_count;

	bank->metrics = draft->metrics;
	draft->metrics = old;
	bank->metric_slots = draft->metric_slots.config;
	while (shown > bank->given_slots && !bank->slots[shown - 1].config.event)
		shown--;
	bank->shown_slots = MAX(shown, bank->given_slots);
}

int bank_edit(struct bank *bank, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err)
{
	struct draft draft;

	thread_lock(&bank->edit_lock);
	if (bank_lock(bank, err) < 0) {
		pthread_mutex_unlock(&bank->edit_lock);
		return -1;
	}
	int result = copy_config(bank, &draft, err);
	draft.caller = *caller;
	draft.began_ns = clock_now_ns();
	if (result == 0 && draft_begin(&draft, err) == 0 && edit(&draft, context, err) == 0 &&
	    bind_metrics(bank, &draft, err) == 0 && bank_grow(bank, draft.slot_count, err) == 0) {
		result = bank_apply_and_unlock(bank, &draft, err);
	} else {
		result = -1;
		bank_unlock(bank);
	}
	pthread_mutex_unlock(&bank->edit_lock);
	draft_release(&draft);
	return result;
}

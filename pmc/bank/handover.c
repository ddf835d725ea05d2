/*
 * A bank's record is rewritten after each edit. An edit that will stop, start or reset a counter
 * first saves its draft. If the daemon then dies, the kernel may be ahead of the bank's record, so
 * the next one applies that draft again.
 */

#include "pmc/bank/handover.h"

#include "pmc/bank/plan.h"
#include "pmc/bank/toggles.h"
#include "pmc/base/thread.h"
#include "pmc/keyed/keyer.h"
#include "pmc/sample/handover.h"
#include "pmc/target/descendants.h"

/* How often reads save a bank whose estimates and doubts they advance. */
#define READ_SAVE_NS (100 * NS_PER_MS)

/* What is left to do between bank_adopt and bank_resume. */
struct adoption {
	struct draft *draft; /* to be applied, or NULL */
	bool was_interrupted;
};

static void transfer_options(struct state_io *io, struct slot_config *config)
{
	state_string(io, &config->filter);
	state_string(io, &config->name);
	STATE_CHARS(io, config->sum);
	STATE(io, config->period, config->frequency, config->alarm, config->excluded_levels,
	      config->group, config->stack);
	STATE(io, config->event_chosen, config->levels_chosen, config->on_exec, config->for_metrics,
	      config->enabled, config->shared, config->has_alarm);
	caller_transfer(io, &config->requester);
}

static void transfer_config(struct state_io *io, struct slot_config *config)
{
	event_transfer(io, &config->event);
	if (config->event)
		transfer_options(io, config);
}

static void transfer_bank_options(struct state_io *io, struct bank_options *options)
{
	struct history_options *history = &options->history;

	STATE(io, options->interval_ns, options->buffer_bytes, options->linger_ns);
	STATE_CHARS(io, options->metricset);
	STATE_CHARS(io, options->labels);
	STATE_CHARS(io, options->by);
	STATE(io, history->period_ns, history->keep_ns, history->max_bytes);
	caller_transfer(io, &history->writer);
}

static void transfer_reading(struct state_io *io, struct reading *reading)
{
	STATE(io, reading->count, reading->enabled_ns, reading->running_ns, reading->state);
}

static void transfer_accumulator(struct state_io *io, struct accumulator *accumulator)
{
	transfer_reading(io, &accumulator->accumulated);
	transfer_reading(io, &accumulator->mark);
}

static void transfer_counter(struct state_io *io, struct bank *bank, unsigned index)
{
	struct slot *slot = &bank->slots[index];
	const struct counter_spec spec = {
		&slot->config, &bank->options,		bank->target,
		.slot = index, .groups = &bank->groups, .recorder = bank->recorder
	};

	if (slot_needs_keyer(&slot->config, &bank->options))
		keyer_transfer_counter(io, &spec, &slot->counter);
	else
		bank->source->ops->transfer(bank->source, io, &spec, &slot->counter);
}

static void transfer_slot(struct state_io *io, struct bank *bank, unsigned index)
{
	struct slot *slot = &bank->slots[index];

	transfer_config(io, &slot->config);
	STATE(io, slot->loaded, slot->epoch, slot->was_loaded);
	if (!slot->config.event) {
		slot->total.accumulated.count = slot->count_at_end = slot->loaded;
		return;
	}
	transfer_accumulator(io, &slot->total);
	transfer_reading(io, &slot->latest);
	STATE_ARRAY(io, slot->cpus, slot->cpu_count);
	for (int cpu = 0; cpu < slot->cpu_count; cpu++)
		transfer_accumulator(io, &slot->cpus[cpu]);
	STATE(io, slot->doubts.reasons, slot->doubts.unobserved_ns, slot->starved,
	      slot->reload_pending, slot->starved_ns, slot->missed_exec, slot->partly_sampled);
	STATE(io, slot->enabled_ns, slot->enabled_since_ns, slot->was_enabled, slot->queued_ns,
	      slot->count_at_end, slot->onexec_ns);
	charge_transfer(io, &bank->charges[index]);
	transfer_counter(io, bank, index);
}

static void transfer_marks(struct state_io *io, struct bank *bank)
{
	size_t count = io->is_final && bank->marks ? 2 : 0;

	STATE_ARRAY(io, bank->marks, count);
	for (size_t i = 0; i < count; i++) {
		struct count_mark *marks = bank->marks[i].slots;

		STATE(io, bank->marks[i].time_ns);
		for (struct count_mark *mark = marks; mark < marks + bank->slot_count; mark++)
			STATE(io, mark->count, mark->enabled_ns, mark->epoch, mark->known);
	}
}

static void transfer_bank(struct state_io *io, void *object)
{
	struct bank *bank = object;
	unsigned slot_count = bank->slot_count;
	struct error err;

	GUARD(&bank->groups.lock);
	STATE(io, slot_count, bank->shown_slots, bank->finished_edit, bank->applied_edit);
	if (io->loading && slot_count > bank->slot_count && bank_grow(bank, slot_count, &err) < 0)
		state_refuse(&err);
	if (io->loading)
		target_unref(bank->target);
	target_transfer(io, &bank->target);
	STATE(io, bank->clock.stopped_ns, bank->clock.ended, bank->cgroup, bank->descriptors);
	descendants_transfer(io, &bank->descendants);
	transfer_bank_options(io, &bank->options);
	if (io->loading && bank->source->ops->adopt)
		bank->source->ops->adopt(bank->source, &bank->options);
	metric_set_transfer(io, &bank->metrics);
	transfer_options(io, &bank->metric_slots);
	transfer_marks(io, bank);
	charge_transfer(io, &bank->charges[bank->slot_count]);
	groups_transfer(io, &bank->groups);
	keyer_transfer(io, &bank->options, &bank->keyer);
	recorder_transfer(io, &bank->recorder);
	for (unsigned i = 0; i < slot_count; i++)
		transfer_slot(io, bank, i);
	recorder_transfer_samples(io, bank->recorder);
}

/* A checksum of what a read can change and the kernel does not remember, or 0. */
static uint64_t doubts_of(const struct bank *bank)
{
	uint64_t sum = 0;

	for (const struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->counter)
			sum = sum * 3 + slot->doubts.reasons * 4 + !!slot->starved_ns * 2U +
			      (slot->latest.running_ns < slot->latest.enabled_ns);
	return sum;
}

void bank_save(struct bank *bank)
{
	if (state_mode() == STATE_UNUSED || !bank->record || bank->retired || bank->is_switching)
		return;
	bank->saved_ns = clock_now_ns();
	bank->saved_doubts = doubts_of(bank);
	for (unsigned i = 0; i < bank->slot_count; i++)
		bank->slots[i].is_toggled = false;
	state_save(RECORD_BANK, bank->record, transfer_bank, bank);
}

void bank_save_doubts(struct bank *bank)
{
	if (state_mode() != STATE_LIVE)
		return;
	const uint64_t doubts = doubts_of(bank);
	if (doubts != bank->saved_doubts ||
	    (doubts && clock_now_ns() > bank->saved_ns + READ_SAVE_NS))
		bank_save(bank);
}

static void transfer_draft(struct state_io *io, void *object)
{
	const struct plan *plan = object;
	const struct bank *bank = plan->bank;
	struct draft *draft = plan->draft;
	struct target *target = plan->retarget ? draft->target : NULL;
	struct metric_set *metrics = draft->metrics != bank->metrics ? draft->metrics : NULL;

	STATE(io, draft->began_ns);
	if (io->loading && draft->began_ns <= bank->finished_edit) {
		io->next = io->end;
		return;
	}
	caller_transfer(io, &draft->caller);
	target_transfer(io, &target);
	metric_set_transfer(io, &metrics);
	if (io->loading) {
		draft->target = target;
		draft->metrics = metrics;
	}
	transfer_bank_options(io, &draft->options);
	transfer_options(io, &draft->metric_slots.config);
	STATE_ARRAY(io, draft->slots, draft->slot_count);
	for (unsigned i = 0; i < draft->slot_count; i++) {
		struct slot_draft *slot = &draft->slots[i];

		transfer_config(io, &slot->config);
		STATE(io, slot->restart, slot->reload, slot->reset, slot->loaded);
	}
}

void plan_save(struct plan *plan)
{
	struct bank *bank = plan->bank;
	bool touches = false, has_toggles = false;

	/* Applying a draft again could wait for a card, so its counters go back instead. */
	if (state_mode() != STATE_LIVE || !bank->record || bank->target->kind == TARGET_DEVICE)
		return;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		const struct step *step = &plan->steps[i];

		touches |= bank->slots[i].counter &&
			   (step->stop || step->start || plan->draft->slots[i].reload);
		has_toggles |= bank->slots[i].is_toggled;
	}
	if (touches && has_toggles)
		bank_save(bank);
	if (touches)
		state_save(RECORD_EDIT, bank->record, transfer_draft, plan);
}

void bank_record_as(struct bank *bank, uint64_t id)
{
	GUARD(&bank->lock);
	bank->record = id;
	bank_save(bank);
}

uint64_t bank_last_edit(struct bank *bank)
{
	GUARD(&bank->lock);
	return bank->applied_edit;
}

static struct draft *load_draft(struct bank *bank)
{
	struct plan plan = { .bank = bank, .draft = state_allocate(sizeof(struct draft)) };

	state_load(RECORD_EDIT, bank->record, transfer_draft, &plan);
	if (plan.draft->slots)
		return plan.draft;
	draft_free(plan.draft);
	return NULL;
}

/* The tables may have changed with the program, and the old daemon can still go on. */
static void check_metrics(const struct bank *bank)
{
	struct error err, why;
	struct draft *draft = bank_copy_config(bank, &why);

	if ((!draft || draft_request_all(draft, bank->metrics, &why) < 0 ||
	     draft_bind(draft, false, &why) < 0) &&
	    fail(&err, why.code, "%.100s: %.280s", bank->name, why.text))
		state_refuse(&err);
	draft_free(draft);
}

static void load_bank(struct state_io *io, void *object)
{
	struct bank *bank = object;

	transfer_bank(io, bank);
	if (io->is_final && bank->metrics)
		check_metrics(bank);
}

bool bank_adopt(struct bank *bank, uint64_t id)
{
	struct error err;

	if (!state_load(RECORD_BANK, id, load_bank, bank))
		return false;
	struct adoption *adoption = bank->adoption = state_allocate(sizeof(*adoption));
	bank->record = id;
	toggles_adopt(bank);
	adoption->draft = load_draft(bank);
	adoption->was_interrupted = adoption->draft;
	if (bank->metrics && !adoption->draft) {
		if (!(adoption->draft = bank_copy_config(bank, &err)))
			state_refuse(&err);
		adoption->draft->caller = (struct caller){ .is_daemon = true, .privileged = true };
		adoption->draft->began_ns = bank->applied_edit;
	}
	return true;
}

static int copy_draft(struct draft *draft, void *context, struct error *err)
{
	const struct draft *model = context;
	struct slot_draft *slots = allocate(model->slot_count * sizeof(*slots), err);

	if (!slots)
		return -1;
	for (unsigned i = 0; i < draft->slot_count; i++)
		slot_config_free(&draft->slots[i].config);
	free(draft->slots);
	draft->slots = slots;
	draft->slot_count = model->slot_count;
	for (unsigned i = 0; i < model->slot_count; i++) {
		slots[i] = model->slots[i];
		slots[i].config = (struct slot_config){ 0 };
		if (slot_config_copy(&slots[i].config, &model->slots[i].config, err) < 0)
			return -1;
	}
	if (model->target && model->target != draft->target) {
		target_unref(draft->target);
		draft->target = target_ref(model->target);
	}
	draft->began_ns = model->began_ns;
	draft->options = model->options;
	draft->metric_slots.config = model->metric_slots.config;
	const struct metric_set *set = model->metrics ?: draft->metrics;
	return set ? draft_request_all(draft, set, err) : 0;
}

/* Whatever the kernel's events were left in, they end as the slots are. */
static void force_counters(struct bank *bank)
{
	struct error ignored;

	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++) {
		struct counter *counter = slot->counter;

		for (int turn = 0; counter && turn < 2; turn++) {
			const bool starts = slot->config.enabled == (turn == 1);

			if (starts)
				counter_prepare(counter);
			groups_begin_batch(&bank->groups);
			counter->awaits_exec = slot->onexec_ns;
			if (starts)
				counter->ops->start(counter, &ignored);
			else
				counter->ops->stop(counter);
			groups_end_batch(&bank->groups);
			counter_complete(counter, &ignored);
		}
		if (counter)
			slot_doubt(slot, DOUBT_GAP, 0);
	}
}

/* Unless the old counter ran until the new one did, part of the time went uncounted. */
static bool may_have_gap(const struct bank *bank, const struct slot *slot,
			 const struct slot_draft *draft)
{
	return slot->config.enabled && draft->config.enabled && !draft->reload &&
	       !same_counter(&slot->config, &draft->config) &&
	       !slot_stops_late(bank, slot, &draft->config);
}

static int apply_again(struct bank *bank, const struct adoption *adoption, struct error *err)
{
	struct draft *model = adoption->draft;

	for (unsigned i = 0; i < bank->slot_count; i++)
		if (may_have_gap(bank, &bank->slots[i], &model->slots[i]))
			slot_doubt(&bank->slots[i], DOUBT_GAP, clock_now_ns() - model->began_ns);
	if (bank_edit(bank, &model->caller, copy_draft, model, err) == 0)
		return 0;
	if (adoption->was_interrupted)
		force_counters(bank);
	struct error why;
	struct draft *present = bank->metrics ? bank_copy_config(bank, &why) : NULL;
	if (present)
		present->began_ns = bank->applied_edit;
	if (!present || bank_edit(bank, &model->caller, copy_draft, present, &why) < 0) {
		metric_set_unref(bank->metrics);
		bank->metrics = NULL;
	}
	draft_free(present);
	return -1;
}

int bank_resume(struct bank *bank, struct error *err)
{
	struct adoption *adoption = bank->adoption;
	struct draft *draft = adoption ? adoption->draft : NULL;

	recorder_resume(bank->recorder);
	if (adoption)
		toggles_resume(bank);
	/* The record must stay as it is until the draft has been applied. */
	bank->is_switching = draft != NULL;
	int result = draft ? apply_again(bank, adoption, err) : 0;
	pthread_mutex_lock(&bank->lock);
	if (bank->keyer && keyer_start_sweeper(bank->keyer, err) < 0)
		result = -1;
	bank->is_switching = false;
	bank->finished_edit = clock_now_ns();
	bank->adoption = NULL;
	bank_poll(bank);
	bank_save(bank);
	state_run_deferred(&bank->closes);
	pthread_mutex_unlock(&bank->lock);
	draft_free(draft);
	free(adoption);
	return result;
}

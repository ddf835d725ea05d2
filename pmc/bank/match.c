#include "pmc/bank/match.h"

#include <string.h>
#include <sys/param.h>

static bool same_rights(const struct caller *a, const struct caller *b)
{
	return a->privileged == b->privileged &&
	       (a->privileged || (a->uid == b->uid && a->gid == b->gid));
}

static bool same_target(const struct target *a, const struct target *b)
{
	return a->kind == b->kind && a->pid == b->pid && a->all_cpus == b->all_cpus &&
	       memcmp(&a->cpus, &b->cpus, sizeof(a->cpus)) == 0 &&
	       same_text(a->cgroup, b->cgroup) && same_rights(&a->chooser, &b->chooser) &&
	       !target_has_ended(a);
}

static int match_slot(struct slot_draft *slot, const struct slot_config *model, struct error *err)
{
	const struct slot_config *old = &slot->config;
	/* The exec may have come already, and there may be no second. */
	const bool on_exec = model->on_exec && (old->on_exec || !old->enabled || slot->reset);

	if (!old->event && !model->event)
		return 0;
	if (!event_same(old->event, model->event) ||
	    old->excluded_levels != model->excluded_levels ||
	    !same_text(old->filter, model->filter) || !same_text(old->sum, model->sum))
		draft_reset(slot);
	slot->restart = model->enabled && (!old->enabled || slot->reset);
	if (slot_config_copy(&slot->config, model, err) < 0)
		return -1;
	slot->config.on_exec = on_exec;
	return 0;
}

static bool same_requests(const struct metric_requests *a, const struct metric_requests *b)
{
	bool same = a->count == b->count;

	for (size_t i = 0; same && i < a->count; i++)
		same = same_text(a->list[i].name, b->list[i].name) &&
		       same_text(a->list[i].expression, b->list[i].expression) &&
		       same_rights(&a->list[i].author, &b->list[i].author);
	return same;
}

static int match_metrics(struct draft *draft, const struct draft *model, struct error *err)
{
	static const struct metric_requests none;
	const struct metric_requests *wanted = model->metrics ? &model->metrics->requests : &none;

	draft->metric_slots.config = model->metric_slots.config;
	if (same_requests(draft->metrics ? &draft->metrics->requests : &none, wanted))
		return 0;
	return draft_request_all(draft, model->metrics, err);
}

int draft_match(struct draft *draft, const struct draft *model, struct error *err)
{
	static const struct slot_config unused;

	if (!draft->fixed && !same_target(draft->target, model->target) &&
	    draft_target(draft, model->target, err) < 0)
		return -1;
	draft->options = model->options;
	/* If the model has more slots, they are its metrics', and draft_bind adds them here too. */
	if (draft_extend(draft, MIN(model->slot_count, draft->given_slots), err) < 0)
		return -1;
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (match_slot(&draft->slots[i],
			       i < model->slot_count ? &model->slots[i].config : &unused, err) < 0)
			return -1;
	return match_metrics(draft, model, err);
}

#include "pmc/bank/keyed.h"

#include "pmc/base/thread.h"
#include "pmc/keyed/keyer.h"

#include <string.h>

static bool is_keyed(const struct draft *draft, unsigned index)
{
	return slot_needs_keyer(&draft->slots[index].config, &draft->options);
}

static bool was_keyed(const struct bank *bank, unsigned index)
{
	return slot_needs_keyer(&bank->slots[index].config, &bank->options);
}

int keyed_plan(struct plan *plan, struct error *err)
{
	const struct bank *bank = plan->bank;
	struct draft *draft = plan->draft;
	const bool has_keys = *draft->options.by;
	const bool has_new_keys = strcmp(draft->options.by, bank->options.by) != 0;
	bool needed = has_keys;

	plan->rekey = has_new_keys;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		needed |= is_keyed(draft, i);
		plan->rekey |= (is_keyed(draft, i) || was_keyed(bank, i)) &&
			       !same_counter(&bank->slots[i].config, &draft->slots[i].config);
	}
	plan->rekey |= needed && plan->retarget;
	if (!plan->rekey) {
		plan->keyer = keyer_ref(bank->keyer);
		return 0;
	}
	if (needed && draft->target->kind == TARGET_DEVICE)
		return fail(err, EOPNOTSUPP,
			    "a GPU's counts have no keys or fields; clients shows who uses it");
	if (needed && !draft->caller.privileged)
		return fail(err, EPERM,
			    "only root may set up by, sum or a wait, or change their "
			    "slots or target");
	thread_expect_delay();
	for (unsigned i = 0; (has_keys || has_new_keys) && i < draft->slot_count; i++) {
		plan->steps[i].reopen = is_keyed(draft, i) || was_keyed(bank, i);
		/* The new keyer has no rows, and a column must add up to its slot. */
		if (has_keys)
			draft->slots[i].reload = draft->slots[i].reset = true;
	}
	return 0;
}

/* Without keys each slot has its own keyer, so a change to one leaves the others' waits alone. */
static struct keyer *own_keyer(const struct plan *plan, unsigned index, struct error *err)
{
	const struct bank *bank = plan->bank;
	struct keyer_request request = { "", plan->draft->target, { NULL } };

	request.slots[index] = &plan->draft->slots[index].config;
	return keyer_create(&request, counter_keyer(bank->slots[index].counter), err);
}

int keyed_load(struct plan *plan, struct error *err)
{
	const struct draft *draft = plan->draft;
	struct keyer_request request = { draft->options.by, draft->target, { NULL } };

	for (unsigned i = 0; i < draft->slot_count; i++)
		request.slots[i] = is_keyed(draft, i) ? &draft->slots[i].config : NULL;
	if (*request.by && plan->rekey && !(plan->keyer = keyer_create(&request, NULL, err)))
		return -1;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		struct step *step = &plan->steps[i];

		if (step->reopen && request.slots[i] &&
		    !(step->keyer = plan->keyer ? keyer_ref(plan->keyer) : own_keyer(plan, i, err)))
			return -1;
	}
	return 0;
}

void keyed_commit(struct plan *plan)
{
	struct bank *bank = plan->bank;
	struct keyer *old = bank->keyer;

	/* The bank's record names the old one's descriptors until after the commit. */
	bank->keyer = plan->keyer;
	plan->keyer = old;
	if (bank->keyer)
		keyer_set_linger(bank->keyer, bank->options.linger_ns);
}

void keyed_reload(const struct plan *plan)
{
	const struct bank *bank = plan->bank;
	uint64_t loaded[MAX_SLOTS] = { 0 };
	bool chosen[MAX_SLOTS] = { false };

	if (!bank->keyer)
		return;
	for (unsigned i = 0; i < bank->slot_count; i++) {
		chosen[i] = plan->draft->slots[i].reload;
		loaded[i] = bank->slots[i].loaded;
	}
	keyer_reload(bank->keyer, chosen, loaded);
}

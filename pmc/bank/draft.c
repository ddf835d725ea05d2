#include "pmc/bank/draft.h"

#include "pmc/base/thread.h"

#include <stdlib.h>
#include <string.h>

void slot_config_free(struct slot_config *config)
{
	event_unref(config->event);
	free(config->filter);
	*config = (struct slot_config){ 0 };
}

void draft_free(struct draft *draft)
{
	if (!draft)
		return;
	for (unsigned i = 0; i < draft->slot_count; i++)
		slot_config_free(&draft->slots[i].config);
	slot_config_free(&draft->common.config);
	target_unref(draft->target);
	free(draft);
}

int draft_use(struct draft *draft, struct slot_draft *slot, struct error *err)
{
	if (slot->config.event)
		return 0;
	thread_expect_delay();
	slot->config.event = draft->source->ops->resolve(draft->source, NULL, &draft->caller, err);
	return slot->config.event ? 0 : -1;
}

int draft_target(struct draft *draft, struct target *target, struct error *err)
{
	if (draft->fixed)
		return fail(err, EINVAL, "this bank's target is fixed; make your own under bank/");
	target_unref(draft->target);
	draft->target = target_ref(target);
	for (unsigned i = 0; i < draft->slot_count; i++)
		draft_reset(&draft->slots[i]);
	return 0;
}

/* Copies all but the event. */
static int copy_options(struct slot_draft *to, const struct slot_config *from, struct error *err)
{
	struct slot_config config = *from;

	if (draft_filter(to, from->filter, err) < 0)
		return -1;
	config.event = to->config.event;
	config.filter = to->config.filter;
	to->config = config;
	return 0;
}

/*
 * Filled slots start afresh, and run if the bank did. Words on earlier lines, before any event
 * was chosen, went to the first slot and are meant for them all.
 */
int draft_begin(struct draft *draft, struct error *err)
{
	const struct slot_config *first = &draft->slots[0].config;

	if (!first->event_chosen && copy_options(&draft->common, first, err) < 0)
		return -1;
	for (unsigned i = 0; i < draft->slot_count; i++)
		draft->common.config.enabled |= draft->slots[i].config.enabled;
	return 0;
}

int draft_fill(struct draft *draft, struct event *const *events, size_t count, bool shared,
	       struct error *err)
{
	bool differs = false;

	if (count > draft->slot_count)
		return fail(err, E2BIG, "%zu events, but a bank has %u slots; see -o counters",
			    count, draft->slot_count);
	for (size_t i = 0; i < count; i++) {
		struct slot_draft *slot = &draft->slots[i];
		const unsigned excluded = slot->config.excluded_levels;

		if (copy_options(slot, &draft->common.config, err) < 0)
			return -1;
		slot->config.shared |= shared;
		slot->restart = draft->common.restart;
		draft_set(slot, events[i]);
		differs |= slot->forget || slot->config.excluded_levels != excluded;
	}
	/* The counts of one list are for comparing, so they cover the same time. */
	for (size_t i = 0; differs && i < count; i++)
		draft->slots[i].rewind = draft->slots[i].forget = true;
	for (size_t i = count; i < draft->slot_count; i++)
		draft_clear(&draft->slots[i]);
	return 0;
}

void draft_set(struct slot_draft *slot, struct event *event)
{
	if (!event_same(slot->config.event, event))
		slot->rewind = slot->forget = true;
	event_ref(event);
	event_unref(slot->config.event);
	slot->config.event = event;
	slot->config.event_chosen = true;
	if (event->levels) {
		slot->config.excluded_levels = LEVEL_BOTH & ~event->levels;
		slot->config.levels_chosen = true;
	}
}

void draft_level(struct slot_draft *slot, enum level level, bool counts)
{
	struct slot_config *config = &slot->config;

	/* The first word settles both levels: `user` means user only. */
	if (!config->levels_chosen && counts)
		config->excluded_levels = LEVEL_BOTH;
	config->levels_chosen = true;
	if (counts)
		config->excluded_levels &= ~(unsigned)level;
	else
		config->excluded_levels |= level;
}

int draft_filter(struct slot_draft *slot, const char *filter, struct error *err)
{
	if (filter && strlen(filter) > MAX_FILTER)
		return fail(err, E2BIG, "a filter is at most %d bytes", MAX_FILTER);
	char *copy = filter ? strdup(filter) : NULL;
	if (filter && !copy)
		return fail_memory(err);
	free(slot->config.filter);
	slot->config.filter = copy;
	return 0;
}

int draft_load(struct slot_draft *slot, uint64_t count, struct error *err)
{
	const struct event *event = slot->config.event;

	if (event && event->flags & EVENT_GAUGE)
		return fail(err, EINVAL, "%s is a gauge, which reads as its present value",
			    event->name);
	slot->loaded = count;
	slot->rewind = true;
	return 0;
}

void draft_reset(struct slot_draft *slot)
{
	slot->loaded = 0;
	slot->rewind = slot->forget = true;
}

void draft_clear(struct slot_draft *slot)
{
	slot_config_free(&slot->config);
	draft_reset(slot);
}

#include "pmc/draft.h"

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
	target_unref(draft->target);
	free(draft);
}

int draft_use(struct draft *draft, struct slot_draft *slot, struct error *err)
{
	if (!slot->config.event)
		slot->config.event =
			draft->source->ops->resolve(draft->source, NULL, &draft->caller, err);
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

/*
 * Filled slots start afresh, and run if the bank did. Words that were given before any event was
 * chosen went to the first slot, and are meant for them all.
 */
static struct slot_config common_config(const struct draft *draft)
{
	const struct slot_config *first = &draft->slots[0].config;
	struct slot_config common = first->event_chosen ? (struct slot_config){ 0 } : *first;

	for (unsigned i = 0; i < draft->slot_count; i++)
		common.enabled |= draft->slots[i].config.enabled;
	return common;
}

int draft_fill(struct draft *draft, struct event *const *events, size_t count, bool shared,
	       struct error *err)
{
	if (count > draft->slot_count)
		return fail(err, E2BIG, "%zu events, but a bank has %u slots; see -o counters",
			    count, draft->slot_count);

	const struct slot_config common = common_config(draft);
	/* The first slot goes last, because `common` borrows its filter. */
	for (size_t i = draft->slot_count; i-- > 0;) {
		struct slot_draft *slot = &draft->slots[i];
		struct slot_config config = common;

		if (i >= count) {
			draft_clear(slot);
			continue;
		}
		if (draft_filter(slot, common.filter, err) < 0)
			return -1;
		config.event = slot->config.event;
		config.filter = slot->config.filter;
		config.shared |= shared;
		slot->config = config;
		draft_set(slot, events[i]);
	}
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

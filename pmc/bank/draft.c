#include "pmc/bank/draft.h"

#include "pmc/base/thread.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

void slot_config_free(struct slot_config *config)
{
	event_unref(config->event);
	free(config->filter);
	free(config->name);
	*config = (struct slot_config){ 0 };
}

static int replace_string(char **string, const char *value, struct error *err)
{
	char *copy = value ? strdup(value) : NULL;

	if (value && !copy)
		return fail_memory(err);
	free(*string);
	*string = copy;
	return 0;
}

int slot_config_copy(struct slot_config *to, const struct slot_config *from, struct error *err)
{
	slot_config_free(to);
	*to = *from;
	to->filter = to->name = NULL;
	event_ref(to->event);
	if (!from->filter && !from->name)
		return 0;
	return replace_string(&to->filter, from->filter, err) < 0
		       ? -1
		       : replace_string(&to->name, from->name, err);
}

void draft_release(struct draft *draft)
{
	for (unsigned i = 0; i < draft->slot_count; i++)
		slot_config_free(&draft->slots[i].config);
	slot_config_free(&draft->common.config);
	metric_set_unref(draft->metrics);
	metric_requests_free(&draft->requests);
	target_unref(draft->target);
	free(draft->slots);
}

void draft_free(struct draft *draft)
{
	if (draft)
		draft_release(draft);
	free(draft);
}

int draft_extend(struct draft *draft, unsigned count, struct error *err)
{
	if (count <= draft->slot_count)
		return 0;
	struct slot_draft *slots = reallocarray(draft->slots, count, sizeof(*slots));
	if (!slots)
		return fail_memory(err);
	memset(slots + draft->slot_count, 0, (count - draft->slot_count) * sizeof(*slots));
	draft->slots = slots;
	draft->slot_count = count;
	return 0;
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

	config.event = event_ref(to->config.event);
	const int result = slot_config_copy(&to->config, &config, err);
	event_unref(config.event);
	return result;
}

static void copy_levels(struct slot_config *to, const struct slot_config *from)
{
	to->excluded_levels = from->excluded_levels;
	to->levels_chosen = from->levels_chosen;
}

/*
 * Prepares `common`. Slots that `set` fills are enabled if the bank was. Options that were given
 * before any event went to the first slot, and are meant for every slot.
 */
int draft_begin(struct draft *draft, struct error *err)
{
	const struct slot_config *first = &draft->slots[0].config;
	bool only_metrics = draft_has_metrics(draft);

	if (!first->event_chosen && copy_options(&draft->common, first, err) < 0)
		return -1;
	for (unsigned i = 0; i < draft->slot_count; i++) {
		draft->common.config.enabled |= draft->slots[i].config.enabled;
		draft->common.config.on_exec |= draft->slots[i].config.on_exec;
		only_metrics &= !draft->slots[i].config.event || draft->slots[i].config.for_metrics;
	}
	if (only_metrics)
		copy_levels(&draft->common.config, &draft->metric_slots.config);
	return 0;
}

int draft_fill(struct draft *draft, struct event *const *events, size_t count, bool shared,
	       struct error *err)
{
	bool differs = false;

	if (count > draft->given_slots)
		return fail(err, E2BIG, "%zu events, but a bank has %u slots; see -o counters",
			    count, draft->given_slots);
	if (draft_extend(draft, (unsigned)count, err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		struct slot_draft *slot = &draft->slots[i];
		const unsigned excluded = slot->config.excluded_levels;

		if (copy_options(slot, &draft->common.config, err) < 0)
			return -1;
		slot->config.shared |= shared;
		slot->restart = draft->common.restart;
		if (draft_set(slot, events[i], err) < 0)
			return -1;
		differs |= slot->reset || slot->config.excluded_levels != excluded;
	}
	/* If one event changed, reset all, so that the counts cover the same time. */
	for (size_t i = 0; differs && i < count; i++)
		draft->slots[i].reload = draft->slots[i].reset = true;
	for (size_t i = count; i < draft->slot_count; i++)
		if (!draft->slots[i].config.for_metrics)
			draft_clear(&draft->slots[i]);
	if (!draft_has_metrics(draft))
		copy_levels(&draft->metric_slots.config, &draft->common.config);
	return 0;
}

/* perf's name= term names the slot for as long as that event is in it. */
static int take_name(struct slot_config *config, const struct event *event, struct error *err)
{
	const char *old = config->event ? config->event->label : NULL;
	struct error ignored;

	if (event->label && slot_name_check(event->label, &ignored) == 0)
		return replace_string(&config->name, event->label, err);
	if (old && config->name && strcmp(old, config->name) == 0)
		return replace_string(&config->name, NULL, err);
	return 0;
}

int draft_set(struct slot_draft *slot, struct event *event, struct error *err)
{
	if (take_name(&slot->config, event, err) < 0)
		return -1;
	if (!event_same(slot->config.event, event))
		slot->reload = slot->reset = true;
	event_ref(event);
	event_unref(slot->config.event);
	slot->config.event = event;
	slot->config.event_chosen = true;
	if (event->levels) {
		slot->config.excluded_levels = LEVEL_BOTH & ~event->levels;
		slot->config.levels_chosen = true;
	}
	return 0;
}

void draft_level(struct slot_draft *slot, enum level level, bool counts)
{
	struct slot_config *config = &slot->config;

	/* A formula's cycles:k stays so. */
	if (config->for_metrics && config->event && config->event->levels)
		return;
	/* The first level named replaces the default of both: `user` means user only. */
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
	return replace_string(&slot->config.filter, filter, err);
}

static bool starts_with_space(const char *string)
{
	ucs4_t code;

	return u8_strmbtouc(&code, (const uint8_t *)string) > 0 && uc_is_property_white_space(code);
}

int slot_name_check(const char *name, struct error *err)
{
	size_t at = 0;

	if (strlen(name) > MAX_SLOT_NAME)
		return fail(err, EINVAL, "a slot's name is at most %d bytes", MAX_SLOT_NAME);
	for (size_t length;
	     !starts_with_space(name + at) && (length = printable_length(name + at));)
		at += length;
	if (at == 0 || name[at])
		return fail(err, EINVAL,
			    "a slot's name is one word, with no blank or control character");
	if (strcmp(name, "-") == 0 || fnmatch("ctr[0-9][0-9]", name, 0) == 0)
		return fail(err, EINVAL, "%s has another meaning in tables; choose another name",
			    name);
	return 0;
}

int draft_name(struct slot_draft *slot, const char *name, struct error *err)
{
	return name && slot_name_check(name, err) < 0
		       ? -1
		       : replace_string(&slot->config.name, name, err);
}

int draft_label(struct draft *draft, const char *key, const char *value, struct error *err)
{
	char *labels = draft->options.labels;

	for (char *line = labels; *line;) {
		char *next = strchr(line, '\n') + 1;
		const char *after_key = key ? skip_prefix(line, key) : "=";

		if (after_key && *after_key == '=')
			memmove(line, next, strlen(next) + 1);
		else
			line = next;
	}
	const size_t used = strlen(labels), room = sizeof(draft->options.labels) - used;
	if (value && (size_t)snprintf(labels + used, room, "%s=%s\n", key, value) >= room)
		return fail(err, EINVAL, "a bank's labels are at most %d bytes in all",
			    MAX_LABELS_BYTES);
	return 0;
}

int draft_load(struct slot_draft *slot, uint64_t count, struct error *err)
{
	const struct event *event = slot->config.event;

	if (event && event->flags & EVENT_GAUGE)
		return fail(err, EINVAL, "%s is a gauge, which reads as its present value",
			    event->name);
	slot->loaded = count;
	slot->reload = true;
	return 0;
}

void draft_reset(struct slot_draft *slot)
{
	slot->loaded = 0;
	slot->reload = slot->reset = true;
}

void draft_clear(struct slot_draft *slot)
{
	slot_config_free(&slot->config);
	draft_reset(slot);
}

void draft_clear_bank(struct draft *draft)
{
	for (unsigned i = 0; i < draft->slot_count; i++)
		draft_clear(&draft->slots[i]);
	draft_clear(&draft->common);
	draft->options.by[0] = '\0';
	draft->options.linger_ns = DEFAULT_LINGER_NS;
	draft->metric_slots.config = DEFAULT_METRIC_SLOTS;
	draft_nometric(draft, NULL, &(struct error){ 0 });
}

int draft_take(struct draft *draft, unsigned slot, struct error *err)
{
	if (slot >= draft->given_slots)
		return fail(
			err, EINVAL,
			"ctr%02u is only for metrics, as is each slot past the first %u; see -o "
			"counters",
			slot, draft->given_slots);
	if (draft_extend(draft, slot + 1, err) < 0)
		return -1;
	draft->slots[slot].config.for_metrics = false;
	draft->slots[slot].config.group = 0;
	return 0;
}

bool draft_has_metrics(const struct draft *draft)
{
	return draft->has_requests ? draft->requests.count
				   : draft->metrics && draft->metrics->count;
}

int draft_request_all(struct draft *draft, const struct metric_set *set, struct error *err)
{
	draft->has_requests = true;
	for (size_t i = 0; set && i < set->requests.count; i++)
		if (metric_requests_add(&draft->requests, set->requests.list[i], err) < 0)
			return -1;
	return 0;
}

static int add_request(struct draft *draft, struct metric_request request, struct error *err)
{
	if (!draft->has_requests && draft_request_all(draft, draft->metrics, err) < 0)
		return -1;
	return metric_requests_add(&draft->requests, request, err);
}

int draft_metric(struct draft *draft, char *name, char *expression, struct error *err)
{
	if (!draft_has_metrics(draft) && !draft->metric_slots.config.for_metrics) {
		draft->metric_slots.config.enabled = draft->common.config.enabled;
		draft->metric_slots.config.on_exec = draft->common.config.on_exec;
	}
	return add_request(draft, (struct metric_request){ name, expression, false, draft->caller },
			   err);
}

int draft_nometric(struct draft *draft, char *name, struct error *err)
{
	if (name)
		return add_request(draft, (struct metric_request){ name, .drops = true }, err);
	draft->has_requests |= draft_has_metrics(draft);
	draft->metric_slots.config.for_metrics = false;
	metric_requests_free(&draft->requests);
	return 0;
}

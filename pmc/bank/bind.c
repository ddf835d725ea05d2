/* Gives the events of a draft's metrics their slots, and groups those slots. */

#include "pmc/bank/draft.h"
#include "pmc/event/trial.h"
#include "pmc/metric/literal.h"

#include <unistd.h>

/* A group runs only when all of it fits, so it leaves this many counters to other banks. */
enum {
	SPARE_COUNTERS = 2
};

static unsigned wanted_exclusions(const struct draft *draft, const struct event *event)
{
	return event->levels ? LEVEL_BOTH & ~event->levels
			     : draft->metric_slots.config.excluded_levels;
}

/* Prefers a slot that metrics have filled. */
static int find_slot(const struct draft *draft, const struct event *event)
{
	int found = INPUT_UNBOUND;

	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		if (!config->event || config->filter || !event_same(config->event, event) ||
		    config->excluded_levels != wanted_exclusions(draft, event))
			continue;
		if (found == INPUT_UNBOUND || config->for_metrics)
			found = (int)i;
	}
	return found;
}

static int find_free_slot(struct draft *draft, struct error *err)
{
	const unsigned count = draft->slot_count;

	for (unsigned i = 0; i < count; i++)
		if (!draft->slots[i].config.event)
			return (int)i;
	if (draft->fixed && count == draft->given_slots)
		return fail(err, E2BIG,
			    "the metrics need more than this bank's %u slots; see -o counters%s",
			    count,
			    draft->target->kind == TARGET_DEVICE
				    ? ""
				    : ", or mkdir a bank in bank/, which grows");
	if (count == MAX_SLOTS)
		return fail(err, E2BIG, "the metrics need over %d slots; divide them among banks",
			    MAX_SLOTS);
	return draft_extend(draft, count + 1, err) < 0 ? -1 : (int)count;
}

static int add_slot(struct draft *draft, struct event *event, struct error *err)
{
	const int index = find_free_slot(draft, err);

	if (index < 0)
		return -1;
	struct slot_draft *slot = &draft->slots[index];
	draft_clear(slot);
	slot->config = draft->metric_slots.config;
	slot->config.shared &= (event->flags & EVENT_HARDWARE) != 0;
	slot->config.for_metrics = true;
	slot->restart = draft->metric_slots.restart;
	return draft_set(slot, event, err) < 0 ? -1 : index;
}

/* The inputs that only thresholds and top-down parents use are not worth a slot. */
static void find_needed(const struct metric_set *set, bool needed[MAX_METRIC_SYMBOLS])
{
	for (size_t i = 0; i < set->count; i++)
		for (size_t j = 0; j < set->metrics[i].input_count; j++)
			needed[set->metrics[i].inputs[j]] = true;
}

/* Clears the slots that metrics have filled, but for those in `kept`. */
static void release_slots(struct draft *draft, const bool kept[MAX_SLOTS])
{
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (draft->slots[i].config.for_metrics && !kept[i])
			draft_clear(&draft->slots[i]);
}

/* Returns 1 if it had to fill slots anew, or 0 if every event had one already. */
static int place_inputs(struct draft *draft, struct metric_set *set, struct error *err)
{
	bool needed[MAX_METRIC_SYMBOLS] = { false }, kept[MAX_SLOTS] = { false }, lacks = false;

	find_needed(set, needed);
	for (size_t i = 0; i < set->input_count; i++)
		if (needed[i] && !set->inputs[i].event &&
		    draft_take(draft, (unsigned)set->inputs[i].slot, err) < 0)
			return -1;
	for (size_t i = 0; i < set->input_count; i++) {
		if (!needed[i] || !set->inputs[i].event)
			continue;
		const int slot = find_slot(draft, set->inputs[i].event);
		lacks |= slot == INPUT_UNBOUND;
		if (slot != INPUT_UNBOUND)
			kept[slot] = true;
	}
	release_slots(draft, lacks ? (const bool[MAX_SLOTS]){ false } : kept);
	for (size_t i = 0; lacks && i < set->input_count; i++) {
		struct event *event = set->inputs[i].event;

		if (needed[i] && event && find_slot(draft, event) == INPUT_UNBOUND &&
		    add_slot(draft, event, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < set->input_count; i++)
		if (set->inputs[i].event)
			set->inputs[i].slot = find_slot(draft, set->inputs[i].event);
	return lacks;
}

/* Whether perf's MetricConstraint lets the metric's events be one group. */
static int may_group(const struct metric *metric, struct error *err)
{
	const char *constraint =
		metric->definition.metric ? metric->definition.metric->constraint : "";
	double smt;

	if (strcmp(constraint, "NO_GROUP_EVENTS_SMT") == 0)
		return literal_value("#SMT_on", NULL, &smt, err) < 0 ? -1 : smt == 0;
	if (strcmp(constraint, "NO_GROUP_EVENTS_NMI") == 0) {
		const int watchdog = watchdog_is_on(err);

		return watchdog < 0 ? -1 : !watchdog;
	}
	return strcmp(constraint, "NO_GROUP_EVENTS") != 0;
}

/* Whether the `joining` slots fit in the group, beside the bank's pinned slots. */
static int fits(const struct draft *draft, const bool joining[MAX_SLOTS], unsigned group,
		struct event *spare, struct error *err)
{
	struct event *events[MAX_SLOTS + SPARE_COUNTERS];
	size_t count = 0;

	for (unsigned i = 0; i < draft->slot_count; i++)
		if (joining[i] || draft->slots[i].config.group == group)
			events[count++] = draft->slots[i].config.event;
	const int runs = target_has_cpus(draft->target) ? 1 : trial_runs(events, count, err);
	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		if (config->event && !config->shared && config->group != group)
			events[count++] = config->event;
	}
	for (int i = 0; spare && i < SPARE_COUNTERS; i++)
		events[count++] = spare;
	return runs > 0 ? trial_fits(events, count, err) : runs;
}

/* The metric's ungrouped slots join a group that has another of its slots, or else `fresh`. */
static int group_metric(struct draft *draft, const struct metric_set *set,
			const struct metric *metric, unsigned fresh, struct event *spare,
			struct error *err)
{
	bool joining[MAX_SLOTS] = { false }, is_candidate[MAX_METRICS + 1] = { false }, any = false;
	int result = may_group(metric, err);

	for (size_t i = 0; i < metric->input_count; i++) {
		const int slot = set->inputs[metric->inputs[i]].slot;
		struct slot_config config = draft->slots[slot].config;

		is_candidate[config.group] = true;
		config.group = config.group ? 0 : fresh;
		any |= joining[slot] = config.for_metrics && slot_group(&config) == fresh;
	}
	is_candidate[fresh] = true;
	for (unsigned group = 1; result > 0 && any && group <= fresh; group++) {
		const int fitted =
			is_candidate[group] ? fits(draft, joining, group, spare, err) : 0;

		for (unsigned i = 0; fitted > 0 && i < draft->slot_count; i++)
			if (joining[i])
				draft->slots[i].config.group = group;
		if (fitted != 0)
			return fitted;
	}
	return result;
}

/* A ratio of multiplexed events is far better if they take their turns together. */
static int group_slots(struct draft *draft, const struct metric_set *set, struct error *err)
{
	bool has_hardware = false;
	int result = 0;

	for (struct slot_draft *slot = draft->slots; slot < draft->slots + draft->slot_count;
	     slot++) {
		has_hardware |= slot->config.for_metrics && slot->config.shared;
		slot->config.group = 0;
	}
	if (!has_hardware || draft->target->kind == TARGET_DEVICE)
		return 0;
	struct event *spare = builtin_lookup("branch-misses", err);
	if (!spare && is_shortage(err->code))
		return -1;
	const int driver = trial_hold_driver();
	for (unsigned i = 0; result >= 0 && i < set->count; i++)
		result = group_metric(draft, set, &set->metrics[i], i + 1, spare, err);
	if (driver >= 0)
		close(driver);
	event_unref(spare);
	return result < 0 ? -1 : 0;
}

/* A metric that needs no more events can still be added to counts that have stopped. */
static bool joins_running_counts(const struct draft *draft, const struct metric_set *set)
{
	bool is_new = false, runs = false;

	for (size_t i = 0; i < set->count; i++)
		is_new |= !metric_set_find(draft->metrics, set->metrics[i].name);
	for (unsigned i = 0; i < draft->slot_count; i++)
		runs |= draft->slots[i].config.enabled;
	return is_new && runs && !target_has_ended(draft->target);
}

int draft_bind(struct draft *draft, bool retargets, struct error *err)
{
	struct metric_scope scope = { draft->source, .target = draft->target };

	for (unsigned i = 0; i < draft->slot_count; i++)
		if (draft->slots[i].config.event)
			scope.slots[i] = &draft->slots[i].config;
	struct metric_set *set = metric_set_create(draft->has_requests ? &draft->requests
								       : &draft->metrics->requests,
						   &scope, draft->metrics, err);
	const int filled = set ? place_inputs(draft, set, err) : -1;
	if (filled < 0 || ((filled || retargets) && group_slots(draft, set, err) < 0)) {
		metric_set_unref(set);
		return -1;
	}
	if (filled || joins_running_counts(draft, set))
		for (unsigned i = 0; i < draft->slot_count; i++)
			if (draft->slots[i].config.event)
				draft_reset(&draft->slots[i]);
	metric_set_unref(draft->metrics);
	draft->metrics = set;
	return 0;
}

#include "pmc/event/quirk.h"

#include "pmc/base/array.h"
#include "pmc/event/alias.h"
#include "pmc/event/format.h"
#include "pmc/event/pmu.h"

/* From Ice Lake on, these are fractions of `slots`, which must be their group leader. */
static const char *const topdown_group[] = {
	"slots",
	"topdown-retiring",
	"topdown-bad-spec",
	"topdown-fe-bound",
	"topdown-be-bound",
	"topdown-heavy-ops",
	"topdown-br-mispredict",
	"topdown-fetch-lat",
	"topdown-mem-bound",
};

static int find_leader(struct event *event, struct event_part *part, struct error *err)
{
	uint64_t slots = 0;

	for (size_t i = 0; i < ARRAY_LEN(topdown_group) && !part->leader_config; i++) {
		struct perf_event_attr member = { 0 };
		struct alias alias;
		const int found = alias_find(&alias, part->pmu, topdown_group[i], err);

		if (found < 0 ||
		    (found && alias_set_fields(&member, part->pmu, &alias, NULL, err) < 0))
			return -1;
		if (!found)
			return 0;
		if (i == 0)
			slots = member.config;
		if (member.config == part->attr.config) {
			part->leader_config = slots;
			event->flags |= EVENT_NEEDS_LEADER | EVENT_NO_SAMPLES;
		}
	}
	return 0;
}

/* With any=1 a counter also counts the SMT sibling, which may run another user's task. */
static int restrict_any_thread(struct event *event, const struct event_part *part,
			       struct error *err)
{
	struct format any;
	const int found = field_find(&any, part->pmu, "any", err);

	if (found > 0 && any.word == 0 && (part->attr.config & any.bits))
		event->flags |= EVENT_ROOT_ONLY;
	return found;
}

/* RAPL counts 2^-32 J, whether its event is named by an alias, by a number or by libpfm4. */
static int describe_energy(struct event *event, struct error *err)
{
	const struct event_part *part = &event->parts[0];
	struct alias alias;

	if (event->part_count > 1 || *event->unit || !skip_prefix(part->pmu, "power"))
		return 0;
	const int found = alias_find_config(&alias, part, err);
	return found > 0 ? alias_describe(event, &alias, err) : found;
}

int quirks_apply(struct event *event, struct error *err)
{
	if (describe_energy(event, err) < 0)
		return -1;
	/* attr.exclusive takes every counter of the PMU, which would defeat the quota. */
	if (event->parts[0].attr.exclusive)
		event->flags |= EVENT_ROOT_ONLY;
	for (size_t i = 0; i < event->part_count && (event->flags & EVENT_HARDWARE); i++) {
		struct event_part *part = &event->parts[i];

		if (part->attr.type == PERF_TYPE_HARDWARE || part->attr.type == PERF_TYPE_HW_CACHE)
			continue;
		const int is_core = pmu_is_core(part->pmu, err);
		if (is_core < 0 || (is_core && (find_leader(event, part, err) < 0 ||
						restrict_any_thread(event, part, err) < 0)))
			return -1;
	}
	return 0;
}

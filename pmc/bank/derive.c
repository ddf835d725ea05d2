/* Finds the built-in metrics whose events a bank happens to count, for `report`. */

#include "pmc/bank/evaluate.h"
#include "pmc/event/pmu.h"

struct count_search {
	struct derivation derivation;
	const struct tallies *tallies;
};

static bool is_usable(const struct tally *row, const struct derivation *derivation)
{
	return row->known && !row->loaded && row->levels == derivation->levels &&
	       (!derivation->core_type ||
		(row->event->part_count == 1 &&
		 strcmp(row->event->parts[0].pmu, derivation->core_type) == 0));
}

static int find_count(const struct metric_scope *scope, const struct event *event,
		      struct error *err)
{
	const struct count_search *search = scope->context;

	for (size_t i = 0; i < search->tallies->count; i++) {
		const struct tally *row = &search->tallies->rows[i];

		if (!is_usable(row, &search->derivation) ||
		    (!scope->core_type && row->event->part_count != event->part_count))
			continue;
		const int matches = builtin_matches(row->event, event, err);
		if (matches != 0)
			return matches < 0 ? -1 : (int)row->slot;
	}
	return fail(err, ENOENT, "no slot counts %s", event->name);
}

static int derive(struct count_search *search, metric_visitor *visit, struct error *err)
{
	const struct tallies *tallies = search->tallies;
	const struct metric_scope scope = { .target = tallies->target,
					    .find_count = find_count,
					    .core_type = search->derivation.core_type,
					    .context = search };
	bool any = false, has_hardware = false;

	for (size_t i = 0; i < tallies->count; i++) {
		const struct event *event = tallies->rows[i].event;

		if (!is_usable(&tallies->rows[i], &search->derivation))
			continue;
		any = true;
		has_hardware |= !(event->flags & (EVENT_TRACEPOINT | EVENT_PROBE)) &&
				strcmp(event->parts[0].pmu, "software") != 0;
	}
	if (!any)
		return 0;
	struct metric_set *set = metric_set_derive(&scope, has_hardware, err);
	const int result =
		set ? metrics_evaluate(set, tallies, NULL, visit, &search->derivation, err) : -1;
	metric_set_unref(set);
	return result;
}

int metrics_derive(const struct tallies *tallies, metric_visitor *visit, void *context,
		   struct error *err)
{
	if (tallies->target->kind == TARGET_DEVICE)
		return 0;
	const int cores = pmus_count_cores(err);
	for (unsigned levels = LEVEL_BOTH; cores >= 0 && levels > 0; levels--) {
		for (int core = -1; core < (cores > 1 ? cores : 0); core++) {
			struct count_search search = {
				{ levels, core < 0 ? NULL : pmu_core_name((size_t)core), context },
				tallies
			};

			if (derive(&search, visit, err) < 0)
				return -1;
		}
	}
	return cores < 0 ? -1 : 0;
}

/* Lists the events of perf's tables that pass a trial open. */

#include "pmc/base/array.h"
#include "pmc/event/quirk.h"
#include "pmc/event/trial.h"
#include "pmc/names/syntax.h"
#include "pmc/names/table_event.h"

#include <search.h>
#include <stdio.h>

struct table_listing {
	event_visitor *visit;
	void *context;
	char (*pmus)[MAX_PMU_NAME + 1];
	size_t pmu_count;
	void *listed; /* a tree of names, since a hybrid CPU has many of them twice */
};

static int add_pmu(void *context, const char *pmu, struct error *err)
{
	struct table_listing *walk = context;

	if (!ARRAY_GROW(walk->pmus, walk->pmu_count))
		return fail_memory(err);
	snprintf(walk->pmus[walk->pmu_count++], sizeof(*walk->pmus), "%s", pmu);
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Returns 1 the first time that it sees a name. */
static int is_new(struct table_listing *walk, const char *name, struct error *err)
{
	if (tfind(name, &walk->listed, compare_names))
		return 0;
	char *copy = strdup(name);
	if (copy && tsearch(copy, &walk->listed, compare_names))
		return 1;
	free(copy);
	return fail_memory(err);
}

static int list_on(struct table_listing *walk, const struct table_event *entry, const char *pmu,
		   const char *description, struct error *err)
{
	struct event *event = event_create(entry->alias.name, err);
	int result = -1;

	if (event && table_event_add(event, pmu, entry, NULL, err) == 0 &&
	    quirks_apply(event, err) == 0 && trial_open_if_real(event, err) == 0)
		result = is_new(walk, event->name, err);
	if (result > 0)
		walk->visit(&(struct event_listing){ event->name, "vendor", event->unit,
						     description, false },
			    walk->context);
	event_unref(event);
	return result < 0 && is_shortage(err->code) ? -1 : 0;
}

/* A server has thousands of events on scores of PMUs, so each is tried on its first PMU alone. */
static int list_entry(const struct table_event *entry, const char *description, void *context,
		      struct error *err)
{
	struct table_listing *walk = context;

	for (size_t i = 0; i < walk->pmu_count; i++) {
		const int is_on = table_event_is_on(entry, walk->pmus[i], err);

		if (is_on)
			return is_on < 0 ? -1
					 : list_on(walk, entry, walk->pmus[i], description, err);
	}
	return 0;
}

int table_list(event_visitor *visit, void *context, struct error *err)
{
	struct table_listing walk = { .visit = visit, .context = context };
	int result = pmus_for_each(add_pmu, &walk, err);

	if (result == 0)
		result = tables_for_each_event(list_entry, &walk, err);
	tdestroy(walk.listed, free);
	free(walk.pmus);
	return result;
}

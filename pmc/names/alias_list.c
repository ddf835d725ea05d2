/* Lists each PMU's aliases, and their sums over numbered PMUs such as uncore_imc_N. */

#include "pmc/event/alias.h"
#include "pmc/event/pmu.h"
#include "pmc/names/syntax.h"

#include <fnmatch.h>
#include <stdio.h>

struct alias_listing {
	event_visitor *visit;
	void *context;
	const char *pmu;
	char kind[MAX_PMU_NAME + 1];
	struct text kinds; /* of the PMUs so far, each between slashes */
	unsigned of_this_kind;
};

static int visit_alias(const struct alias *alias, void *context, struct error *err)
{
	const struct alias_listing *walk = context;
	char name[MAX_EVENT_NAME + 1];
	struct event_listing row = { name, "sysfs", "", alias->definition, false };

	(void)err;
	snprintf(name, sizeof(name), "%s/%s/", walk->pmu, alias->name);
	walk->visit(&row, walk->context);
	if (walk->of_this_kind == 2) { /* List the sum once, at the second PMU. */
		snprintf(name, sizeof(name), "%s/%s/", walk->kind, alias->name);
		row.description = "The sum over the numbered PMUs";
		walk->visit(&row, walk->context);
	}
	return 0;
}

static int visit_pmu(void *context, const char *pmu, struct error *err)
{
	struct alias_listing *walk = context;
	char word[sizeof(walk->kind) + 2];

	/* A GPU's bank lists these events, and a trial open here would wake the GPU. */
	if (fnmatch("i915*", pmu, 0) == 0 || fnmatch("xe_*", pmu, 0) == 0)
		return 0;
	walk->pmu = pmu;
	pmu_kind(pmu, walk->kind);
	snprintf(word, sizeof(word), "/%s/", walk->kind);
	text_add(&walk->kinds, word);
	if (walk->kinds.failed)
		return fail_memory(err);
	walk->of_this_kind = 0;
	for (const char *at = walk->kinds.data; (at = strstr(at, word)); at++)
		walk->of_this_kind++;
	return aliases_for_each(pmu, visit_alias, walk, err) < 0 && is_shortage(err->code) ? -1 : 0;
}

int pmu_alias_list(event_visitor *visit, void *context, struct error *err)
{
	struct alias_listing walk = { .visit = visit, .context = context };
	const int result = pmus_for_each(visit_pmu, &walk, err);

	text_free(&walk.kinds);
	return result;
}

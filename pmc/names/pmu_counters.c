#include "pmc/names/pmu_counters.h"

#include "pmc/base/array.h"
#include "pmc/event/memo.h"
#include "pmc/event/pmu.h"
#include "pmc/event/trial.h"
#include "pmc/names/names.h"

#include <stdio.h>

enum {
	MAX_GENERAL_COUNTERS = 40
};

struct pmu_record {
	char name[MAX_PMU_NAME + 1];
	unsigned counters;
};

/* The largest group that opens, of copies of cycles and the events with fixed counters. */
static int count_counters(const char *pmu, struct error *err)
{
	static const char *const names[] = { "cycles", "instructions", "ref-cycles" };
	struct event *events[ARRAY_LEN(names)] = { 0 };
	const struct event_part *parts[MAX_GENERAL_COUNTERS + ARRAY_LEN(names)];
	size_t count = 0;
	int result = 0;

	for (size_t i = 0; i < ARRAY_LEN(names) && result == 0; i++) {
		events[i] = names_lookup(names[i], err);
		if (!events[i] && is_shortage(err->code))
			result = -1;
		const struct event_part *part = events[i] ? pmu_find_part(events[i], pmu) : NULL;
		for (size_t copies = i == 0 ? MAX_GENERAL_COUNTERS : 1; part && copies > 0;
		     copies--)
			parts[count++] = part;
	}
	if (result == 0)
		result = trial_group(parts, count, err);
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		event_unref(events[i]);
	return result;
}

static int add_record(void *context, const char *pmu, struct error *err)
{
	struct pmu_record record = { 0 };
	const int is_core = pmu_is_core(pmu, err);
	const int counters = is_core > 0 ? count_counters(pmu, err) : is_core;

	if (counters < 0)
		return -1;
	snprintf(record.name, sizeof(record.name), "%s", pmu);
	record.counters = (unsigned)counters;
	text_append(context, &record, sizeof(record));
	return 0;
}

static int build_records(struct text *records, struct error *err)
{
	return pmus_for_each(add_record, records, err);
}

int pmus_list(pmu_visitor *visit, void *context, struct error *err)
{
	struct text records = { 0 };
	const int result = memo_recall(MEMO_PMUS, build_records, &records, err);
	const struct pmu_record *list = (const void *)records.data;

	for (size_t i = 0; result == 0 && i < records.length / sizeof(*list); i++)
		visit(&(struct pmu_listing){ list[i].name, list[i].counters }, context);
	text_free(&records);
	return result;
}

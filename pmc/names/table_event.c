#include "pmc/names/table_event.h"

int table_event_add(struct event *event, const char *pmu, const struct table_event *entry,
		    const struct terms *given, struct error *err)
{
	struct event_part *part = pmu_add_part(event, pmu, err);

	if (!part)
		return -1;
	if (alias_set_fields(&part->attr, pmu, &entry->alias, given, err) < 0) {
		const struct error cause = *err;

		return cause.code != EINVAL
			       ? -1
			       : fail(err, EOPNOTSUPP, "this kernel cannot count %.100s: %s",
				      entry->alias.name, cause.text);
	}
	/* A cpumask already says where to count, and a package may have a PMU on each die. */
	if (entry->per_package && !(event->flags & EVENT_PACKAGE)) {
		event->flags |= EVENT_PACKAGE;
		part->per_package = true;
	}
	if (alias_check_implemented(event, part, err) < 0)
		return -1;
	return pmu_set_unit(event, entry->scale, entry->unit, false, err);
}

#include "gpu/oa/unit.h"

#include <string.h>

#define DEFAULT_SET "RenderBasic"

int oa_unit_load(struct oa_unit *unit, struct error *err)
{
	if (unit->sets.count)
		return 0;
	return oa_sets_load(&unit->sets, unit->drm.card->options.oa_metrics, unit->device.chip,
			    err);
}

const struct oa_set *oa_unit_set(struct oa_unit *unit, struct error *err)
{
	const char *name = unit->options.metricset;

	if (!*name)
		name = unit->recording ? unit->recording->set : DEFAULT_SET;
	if (oa_unit_load(unit, err) < 0)
		return NULL;
	const struct oa_set *set = oa_sets_find(&unit->sets, name);
	if (!set)
		error_set(err, EINVAL,
			  "oa-%s.xml has no metric set \"%s\"; see the file metricsets",
			  unit->device.chip->name, name);
	return set;
}

struct oa_program *oa_unit_compile(struct oa_unit *unit, const struct oa_set *set,
				   struct error *err)
{
	if (!oa_unit_knows_device(unit) && oa_drm_query_device(&unit->drm, &unit->device, err) < 0)
		return NULL;
	return oa_program_compile(set, &unit->device, err);
}

struct oa_program *oa_unit_program(struct oa_unit *unit, struct error *err)
{
	const struct oa_set *set = oa_unit_set(unit, err);

	return set ? oa_unit_compile(unit, set, err) : NULL;
}

bool oa_unit_knows_device(const struct oa_unit *unit)
{
	return unit->device.timestamp_hz != 0;
}

bool oa_unit_offers(const struct oa_unit *unit, const struct oa_set *set)
{
	return !unit->recording || strcasecmp(set->name, unit->recording->set) == 0;
}

bool oa_unit_interval_elapsed(const struct oa_unit *unit, const struct oa_span *span)
{
	return span->sums[OA_TIME] >= oa_device_ticks(&unit->device, unit->options.interval_ns);
}

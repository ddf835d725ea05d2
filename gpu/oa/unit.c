#include "gpu/oa/unit.h"

#include "gpu/oa/stream.h"
#include "pmc/base/clock.h"
#include "pmc/base/log.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_SET "RenderBasic"

bool oa_exists(const char *driver, unsigned device)
{
	return oa_driver_find(driver) && oa_chip_find(device);
}

static struct oa_unit *create(const char *metrics_directory, struct error *err)
{
	struct oa_unit *unit = allocate(sizeof(*unit), err);

	if (!unit)
		return NULL;
	pthread_mutex_init(&unit->lock, NULL);
	unit->metrics_directory = metrics_directory;
	unit->options.interval_ns = NS_PER_S;
	oa_stream_init(&unit->stream);
	return unit;
}

struct oa_unit *oa_for_card(struct card *card, struct error *err)
{
	struct oa_unit *unit = create(card->options.oa_metrics, err);
	const unsigned id = card->identity.device;

	if (unit) {
		unit->drm = (struct oa_drm){ .driver = oa_driver_find(card->identity.driver),
					     .card = card };
		unit->device = (struct oa_device){ .chip = oa_chip_find(id), .id = id };
	}
	return unit;
}

static int take_recording(struct oa_unit *unit, const char *path, struct error *err)
{
	struct oa_program *program;

	unit->recording = oa_recording_open(path, err);
	if (!unit->recording)
		return -1;
	unit->device = unit->recording->device;
	program = oa_unit_program(unit, err);
	if (!program)
		return -1;
	if (strcasecmp(program->set->uuid, unit->recording->uuid) != 0)
		log_error(
			"%s was recorded with another edition of %s than the XML's, so its metrics "
			"may be wrong; use the XML of the IGT that recorded it",
			path, program->set->name);
	oa_program_free(program);
	return 0;
}

struct oa_unit *oa_for_recording(const char *path, const char *metrics_directory, struct error *err)
{
	struct oa_unit *unit = create(metrics_directory, err);

	if (unit && take_recording(unit, path, err) < 0) {
		oa_destroy(unit);
		return NULL;
	}
	return unit;
}

void oa_destroy(struct oa_unit *unit)
{
	if (!unit)
		return;
	timer_cancel(&unit->stream.timer);
	oa_recording_close(unit->recording);
	oa_sets_free(&unit->sets);
	pthread_mutex_destroy(&unit->lock);
	free(unit);
}

unsigned oa_pci_device(const struct oa_unit *unit)
{
	return unit->device.id;
}

int oa_unit_load(struct oa_unit *unit, struct error *err)
{
	if (unit->sets.count)
		return 0;
	return oa_sets_load(&unit->sets, unit->metrics_directory, unit->device.chip, err);
}

const struct oa_set *oa_unit_set(struct oa_unit *unit, struct error *err)
{
	const char *name = unit->options.metricset;
	const struct oa_set *set;

	if (!*name)
		name = unit->recording ? unit->recording->set : DEFAULT_SET;
	if (oa_unit_load(unit, err) < 0)
		return NULL;
	set = oa_sets_find(&unit->sets, name);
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

int oa_list_sets(struct oa_unit *unit, oa_set_visitor *visit, void *context, struct error *err)
{
	const struct oa_set *chosen;
	int result;

	pthread_mutex_lock(&unit->lock);
	result = oa_unit_load(unit, err);
	chosen = result == 0 ? oa_unit_set(unit, err) : NULL;
	for (size_t i = 0; i < unit->sets.count; i++) {
		const struct oa_set *set = &unit->sets.items[i];
		const struct oa_set_listing listing = { set->name, set->uuid, set->description,
							set == chosen };

		if (oa_unit_offers(unit, set))
			visit(&listing, context);
	}
	pthread_mutex_unlock(&unit->lock);
	return result;
}

static int adopt_set(struct oa_unit *unit, struct error *err)
{
	struct oa_program *program = oa_unit_program(unit, err);
	int result = 0;

	if (!program)
		return -1;
	if (!oa_unit_offers(unit, program->set))
		result = fail(err, EOPNOTSUPP, "the recording holds only the metric set %s",
			      unit->recording->set);
	else if (!unit->recording)
		result = oa_drm_add_config(&unit->drm, program, err);
	oa_program_free(program);
	return result;
}

int oa_configure(struct oa_unit *unit, const struct bank_options *options, struct error *err)
{
	struct bank_options before;
	struct error ignored;
	int result = 0;

	pthread_mutex_lock(&unit->lock);
	before = unit->options;
	unit->options = *options;
	if (*options->metricset && strcmp(options->metricset, before.metricset) != 0)
		result = adopt_set(unit, err);
	if (result == 0)
		result = oa_stream_reconfigure(unit, err);
	if (result < 0) {
		unit->options = before;
		oa_stream_reconfigure(unit, &ignored);
	}
	pthread_mutex_unlock(&unit->lock);
	return result;
}

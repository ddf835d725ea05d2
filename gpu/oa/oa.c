/* Creates, configures and destroys a card's OA unit. */

#include "gpu/oa/stream.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <string.h>

static int load_recording(struct oa_unit *unit, const char *path, struct error *err)
{
	unit->recording = oa_recording_open(path, err);
	if (!unit->recording)
		return -1;
	unit->device = unit->recording->device;
	unit->drm.card->identity.device = unit->device.id;
	struct oa_program *program = oa_unit_program(unit, err);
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

int oa_create(struct card *card, struct error *err)
{
	const struct oa_driver *driver = card_driver_is(card, "xe") ? &oa_xe : &oa_i915;
	const struct oa_chip *chip = oa_chip_find(card->identity.device);
	const bool has_unit = chip && card_is_intel(card);

	if (!has_unit && !card->options.oa_replay)
		return 0;
	struct oa_unit *unit = card->oa = allocate(sizeof(*unit), err);
	if (!unit)
		return -1;
	pthread_mutex_init(&unit->lock, NULL);
	unit->drm = (struct oa_drm){ .driver = driver, .card = card };
	unit->device = (struct oa_device){ .chip = chip, .id = card->identity.device };
	unit->options.interval_ns = NS_PER_S;
	oa_stream_init(&unit->stream);
	return has_unit ? 0 : load_recording(unit, card->options.oa_replay, err);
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

int oa_list_sets(struct oa_unit *unit, oa_set_visitor *visit, void *context, struct error *err)
{
	GUARD(&unit->lock);
	const int result = oa_unit_load(unit, err);
	const struct oa_set *chosen = result == 0 ? oa_unit_set(unit, err) : NULL;
	for (size_t i = 0; i < unit->sets.count; i++) {
		const struct oa_set *set = &unit->sets.items[i];
		const struct oa_set_listing listing = { set->name, set->uuid, set->description,
							set == chosen };

		if (oa_unit_offers(unit, set))
			visit(&listing, context);
	}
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

void oa_adopt(struct oa_unit *unit, const struct bank_options *options)
{
	unit->options = *options;
}

int oa_configure(struct oa_unit *unit, const struct bank_options *options, struct error *err)
{
	struct error ignored;
	int result = 0;

	GUARD(&unit->lock);
	const struct bank_options before = unit->options;
	unit->options = *options;
	if (*options->metricset && strcmp(options->metricset, before.metricset) != 0)
		result = adopt_set(unit, err);
	if (result == 0)
		result = oa_stream_reconfigure(unit, err);
	if (result < 0) {
		unit->options = before;
		oa_stream_reconfigure(unit, &ignored);
	}
	return result;
}

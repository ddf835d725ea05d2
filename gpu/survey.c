#include "gpu/survey.h"

#include "pmc/base/array.h"

#include <stdlib.h>

static int fill_catalogue(struct card *card, struct error *err)
{
	struct catalogue *catalogue = &card->catalogue;

	if (card_state(card, err) == CARD_GONE)
		return -1;
	pmu_add_meters(card, catalogue);
	attributes_add_meters(card, catalogue);
	hwmon_add_meters(card, catalogue);
	mmio_add_meters(card, catalogue);
	nvidia_add_meters(card, catalogue);
	vocabulary_add_meters(catalogue);
	if (!catalogue->failure.code)
		return 0;
	*err = catalogue->failure;
	catalogue_free(catalogue);
	return -1;
}

int survey_names(struct card *card, struct error *err)
{
	pthread_mutex_lock(&card->lock);
	card->catalogued = card->catalogued || fill_catalogue(card, err) == 0;
	const bool catalogued = card->catalogued;
	pthread_mutex_unlock(&card->lock);
	return catalogued ? 0 : -1;
}

struct trial {
	struct errand errand;
	struct card *card;
	struct meter *only; /* NULL for every untried one */
	struct error failure;
	bool asleep;
};

static void try_meter(struct trial *trial, struct meter *meter, struct tap *kept)
{
	struct tap tap = { .card = trial->card, .meter = meter };
	uint64_t value;

	if (trial->asleep && !meter->ops->lets_sleep)
		return;
	if (tap_attach(&tap, &trial->failure) == 0 &&
	    meter->ops->sample(&tap, &value, &trial->failure) == 0)
		meter->presence = METER_PRESENT;
	else if (trial->failure.code == EOPNOTSUPP && (tap.state || !meter->ops->needs_library))
		meter->presence = METER_ABSENT;
	/* Holding one saves starting the driver's library again for each of the others. */
	if (kept->state)
		tap_detach(&tap);
	else
		*kept = tap;
}

static void run_trial(struct errand *errand)
{
	struct trial *trial = CONTAINER_OF(errand, struct trial, errand);
	const struct catalogue *catalogue = &trial->card->catalogue;
	struct tap kept = { 0 };

	for (size_t i = 0; i < catalogue->count; i++) {
		struct meter *meter = catalogue->meters[i];

		if (trial->only ? meter == trial->only : meter->presence == METER_UNTRIED)
			try_meter(trial, meter, &kept);
	}
	tap_detach(&kept);
}

static void free_trial(struct errand *errand)
{
	free(CONTAINER_OF(errand, struct trial, errand));
}

/* Returns 1 if the card is asleep. Fails if `only` was tried and does not work. */
static int try_meters(struct card *card, struct meter *only, struct error *err)
{
	const enum card_state state = card_state(card, err);

	if (state == CARD_GONE)
		return -1;
	struct trial *trial = malloc(sizeof(*trial));
	if (!trial)
		return fail_memory(err);
	*trial = (struct trial){ .errand = { .run = run_trial, .undo = free_trial },
				 .card = card,
				 .only = only,
				 .asleep = state == CARD_ASLEEP };

	const enum lane_result result =
		lane_call(&card->lane, &trial->errand, LANE_SETUP_LIMIT_S, err);
	if (result == LANE_ABANDONED)
		return -1;
	const bool refused = trial->failure.code && (only || trial->failure.code == ENOMEM);
	if (refused)
		*err = trial->failure;
	free(trial);
	return refused || result != LANE_DONE ? -1 : state == CARD_ASLEEP;
}

int survey_meter(struct card *card, struct meter *meter, struct error *err)
{
	return meter->presence == METER_PRESENT ? 0 : try_meters(card, meter, err);
}

int survey_all(struct card *card, struct error *err)
{
	if (survey_names(card, err) < 0)
		return -1;
	for (size_t i = 0; i < card->catalogue.count; i++)
		if (card->catalogue.meters[i]->presence == METER_UNTRIED)
			return try_meters(card, NULL, err);
	return 0;
}

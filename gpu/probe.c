#include "gpu/probe.h"

#include "gpu/backend/backend.h"
#include "gpu/card/common_names.h"
#include "pmc/base/thread.h"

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
	common_names_add_meters(catalogue);
	if (!catalogue->failure.code)
		return 0;
	*err = catalogue->failure;
	catalogue->failure.code = 0;
	return -1;
}

int card_fill_catalogue(struct card *card, struct error *err)
{
	GUARD(&card->lock);
	/* Set first, so that a card_expire_catalogue during the fill is not lost. */
	if (atomic_exchange(&card->catalogued, true) || fill_catalogue(card, err) == 0)
		return 0;
	card->catalogued = false;
	return -1;
}

void card_expire_catalogue(struct card *card)
{
	card->catalogued = false;
	for (size_t i = 0; i < card->catalogue.count; i++) {
		struct meter *meter = card->catalogue.meters[i];

		meter->awaits_probe = meter_needs_probe(meter);
	}
}

struct meter_probe {
	struct card *card;
	struct meter *only; /* NULL for every unprobed meter */
	bool asleep;
};

/* Leaves the handle attached if attaching worked. */
static int probe_meter(struct meter *meter, struct meter_handle *handle, struct error *err)
{
	uint64_t value;

	if (meter_handle_attach(handle, err) == 0 && meter->ops->sample(handle, &value, err) == 0) {
		meter->presence = METER_PRESENT;
		meter->awaits_probe = false;
		return 0;
	}
	if (err->code == EOPNOTSUPP && (handle->state || !meter->ops->needs_library)) {
		meter->presence = METER_ABSENT;
		meter->awaits_probe = false;
	}
	return -1;
}

static bool is_wanted(const struct meter_probe *probe, const struct meter *meter)
{
	if (probe->asleep && !meter->ops->never_wakes)
		return false;
	return probe->only ? meter == probe->only : meter->awaits_probe;
}

static int run_probe(void *job, struct error *err)
{
	const struct meter_probe *probe = job;
	const struct catalogue *catalogue = &probe->card->catalogue;
	struct meter_handle kept = { 0 };
	int result = 0;

	for (size_t i = 0; i < catalogue->count && result == 0; i++) {
		struct meter *meter = catalogue->meters[i];
		struct meter_handle handle = { .card = probe->card, .meter = meter };

		if (is_wanted(probe, meter) && probe_meter(meter, &handle, err) < 0 &&
		    (probe->only || failure_is_transient(err)))
			result = -1;
		/*
		 * Keep one handle attached, so that NVML is not initialised again for each meter.
		 */
		if (kept.state)
			meter_handle_detach(&handle);
		else
			kept = handle;
	}
	meter_handle_detach(&kept);
	return result;
}

/* Returns 1 if the card is asleep. Fails if `only` was probed and does not work. */
static int probe_meters(struct card *card, struct meter *only, struct error *err)
{
	const enum card_state state = card_state(card, err);
	struct meter_probe probe = { card, only, state == CARD_ASLEEP };

	if (state == CARD_GONE ||
	    workqueue_run(&card->queue, run_probe, NULL, &probe, sizeof(probe), err) < 0)
		return -1;
	return probe.asleep;
}

int card_probe_meter(struct card *card, struct meter *meter, struct error *err)
{
	if (meter->presence == METER_PRESENT && !meter->awaits_probe)
		return 0;
	return probe_meters(card, meter, err);
}

int card_probe_all(struct card *card, struct error *err)
{
	if (card_fill_catalogue(card, err) < 0)
		return -1;
	for (size_t i = 0; i < card->catalogue.count; i++)
		if (card->catalogue.meters[i]->awaits_probe)
			return probe_meters(card, NULL, err);
	return 0;
}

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
	gpu_metrics_add_meters(card, catalogue);
	intel_vram_add_meters(card, catalogue);
	rapl_add_meters(card, catalogue);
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

static int probe_meter(struct card *card, struct meter *meter, struct error *err)
{
	struct meter_handle handle = { .card = card, .meter = meter };
	uint64_t value;
	const bool works = meter_handle_attach(&handle, err) == 0 &&
			   meter->ops->sample(&handle, &value, err) == 0;

	meter_handle_detach(&handle);
	if (works || err->code == EOPNOTSUPP) {
		meter->presence = works ? METER_PRESENT : METER_ABSENT;
		meter->awaits_probe = false;
	}
	return works ? 0 : -1;
}

static bool is_wanted(const struct meter_probe *probe, const struct meter *meter)
{
	if (probe->asleep && !meter->ops->never_wakes)
		return false;
	return probe->only ? meter == probe->only : meter->awaits_probe;
}

/* One meter's failure hides only that meter, unless it leaves the card with none. */
static int probe_wanted(const struct meter_probe *probe, struct error *err)
{
	struct card *card = probe->card;
	bool any_failed = false, any_present = false;
	struct error why;

	for (size_t i = 0; i < card->catalogue.count; i++) {
		struct meter *meter = card->catalogue.meters[i];

		if (is_wanted(probe, meter) && probe_meter(card, meter, &why) < 0 &&
		    (probe->only || why.code != EOPNOTSUPP)) {
			*err = why;
			if (probe->only || failure_is_transient(err) || card->nvml.broken)
				return -1;
			any_failed = true;
		}
		any_present |= meter->presence == METER_PRESENT;
	}
	return any_failed && !any_present ? -1 : 0;
}

/* If NVML cannot start, every meter stays unprobed: it may be installed later. */
static int run_probe(void *job, struct error *err)
{
	const struct meter_probe *probe = job;

	if (probe->asleep || !card_driver_is(probe->card, "nvidia"))
		return probe_wanted(probe, err);
	if (nvml_acquire(&probe->card->nvml, err) < 0)
		return -1;
	const int result = probe_wanted(probe, err);
	nvidia_release(probe->card);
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

static int run_start(void *job, struct error *err)
{
	const struct meter_probe *probe = job;

	if (probe->asleep || !card_driver_is(probe->card, "nvidia"))
		return 0;
	if (nvml_acquire(&probe->card->nvml, err) < 0)
		return -1;
	nvidia_release(probe->card);
	return 0;
}

int card_probe_driver(struct card *card, struct error *err)
{
	const enum card_state state = card_state(card, err);
	struct meter_probe probe = { card, NULL, state == CARD_ASLEEP };

	if (state == CARD_GONE)
		return -1;
	return workqueue_run(&card->queue, run_start, NULL, &probe, sizeof(probe), err);
}

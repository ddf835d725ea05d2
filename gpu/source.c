/* source_ops for a card. Its events are its catalogue's meters and its OA metrics. */

#include "gpu/backend/backend.h"
#include "gpu/card/common_names.h"
#include "gpu/oa/oa.h"
#include "gpu/probe.h"

#include "gpu/gpu.h"
#include "pmc/base/array.h"
#include "pmc/event/suggest.h"

#include <stdio.h>
#include <string.h>

static const struct {
	const char *unit;
	double scale;
} quantities[] = {
	[TOTAL_OCCURRENCES] = { "", 1 },
	[TOTAL_NANOSECONDS] = { "ns", 1 },
	[TOTAL_MICROJOULES] = { "Joules", 1e-6 },
	[TOTAL_BYTES] = { "bytes", 1 },
	[GAUGE_HERTZ] = { "MHz", 1e-6 },
	[GAUGE_MILLICELSIUS] = { "Celsius", 1e-3 },
	[GAUGE_MICROWATTS] = { "Watts", 1e-6 },
	[GAUGE_MILLIVOLTS] = { "Volts", 1e-3 },
	[GAUGE_BYTES] = { "bytes", 1 },
	[GAUGE_BYTES_PER_S] = { "bytes/s", 1 },
	[GAUGE_MILLIPERCENT] = { "%", 1e-3 },
	[GAUGE_RPM] = { "RPM", 1 },
	[GAUGE_NUMBER] = { "", 1 },
};

static const char no_oa[] = "this card has no OA metrics; pmcfs-oa(7) lists the Intel GPUs that do";

static struct card *card_of(struct source *source)
{
	return CONTAINER_OF(source, struct card, source);
}

/* A sleeping card cannot be probed, so assume that it has the meters with common names. */
static bool is_offered(const struct meter *meter, bool asleep)
{
	const enum presence presence = meter->presence;

	return presence == METER_PRESENT ||
	       (presence == METER_UNPROBED && asleep && !meter->ops->never_wakes &&
		!meter->is_rare && is_common_name(meter->name));
}

static void visit_meter(const struct meter *meter, event_visitor *visit, void *context)
{
	visit(&(struct event_listing){ .name = meter->name,
				       .source = meter->ops->source,
				       .unit = quantities[meter->quantity].unit,
				       .description = meter->description,
				       .gauge = quantity_is_gauge(meter->quantity) },
	      context);
}

/* For spelling suggestions. Probes nothing, so a misspelt name causes no driver call. */
static void list_candidates(event_visitor *visit, void *context, void *owner)
{
	const struct card *card = owner;
	const struct catalogue *catalogue = &card->catalogue;

	for (size_t i = 0; i < catalogue->count; i++)
		if (catalogue->meters[i]->presence != METER_ABSENT)
			visit_meter(catalogue->meters[i], visit, context);
	if (card->oa)
		oa_list_names(card->oa, visit, context);
}

static int refuse_name(struct card *card, const char *name, struct error *err)
{
	if (mmio_explain_absence(card, name, err))
		return -1;
	if (is_common_name(name))
		return fail(err, EOPNOTSUPP,
			    "the %s driver gives no \"%s\" for this card; ctrdesc in the card's "
			    "directory lists what it does give",
			    card->identity.driver, name);
	error_set(err, EINVAL, "unknown event \"%.100s\" for this card", name);
	suggest_among(name, list_candidates, card, err);
	return -1;
}

/* Takes NAME from perf's spelling, PMU/NAME/. Any other name stays as it is. */
static const char *strip_pmu(const struct card *card, const char *name,
			     char bare[MAX_METER_NAME + 1])
{
	const size_t length = strlen(name), prefix = strlen(card->pmu);

	if (!prefix || strncasecmp(name, card->pmu, prefix) != 0 || name[prefix] != '/' ||
	    length <= prefix + 2 || name[length - 1] != '/')
		return name;
	snprintf(bare, MAX_METER_NAME + 1, "%.*s", (int)(length - prefix - 2), name + prefix + 1);
	return bare;
}

static bool spells(struct source *source, const char *name, const struct event *event)
{
	char bare[MAX_METER_NAME + 1];

	return meter_names_match(strip_pmu(card_of(source), name, bare), event->name);
}

static struct meter *find_listed(struct card *card, const char *name, struct error *err)
{
	char bare[MAX_METER_NAME + 1];

	if (card_fill_catalogue(card, err) < 0)
		return NULL;
	struct meter *meter = catalogue_find(&card->catalogue, strip_pmu(card, name, bare));
	if (!meter)
		refuse_name(card, name, err);
	return meter;
}

static struct meter *find_meter(struct card *card, const char *name, struct error *err)
{
	struct meter *meter = find_listed(card, name, err);

	return meter && card_probe_meter(card, meter, err) >= 0 ? meter : NULL;
}

/* For an adopted counter, whose meter has been probed before. */
static const struct meter *find_native(struct card *card, const char *name, struct error *err)
{
	if (card_fill_catalogue(card, err) < 0)
		return NULL;
	const struct meter *meter = catalogue_find(&card->catalogue, name);
	if (meter && !meter->native)
		return meter;
	card_expire_catalogue(card);
	error_set(err, ENODEV, "the card's driver no longer gives %s", name);
	return NULL;
}

/* Leaves out meters that keep the card awake; those must be asked for by name. */
static void add_default(const struct card *card, const char *name,
			const struct appended_default *appended, bool asleep, struct text *names)
{
	const struct meter *meter = catalogue_find(&card->catalogue, name);

	if (meter && meter->appended == appended && is_offered(meter, asleep) &&
	    !meter->keeps_awake)
		text_printf(names, "%s%s", names->length ? "," : "", name);
}

static int list_defaults(struct card *card, struct text *names, struct error *err)
{
	const int asleep = card_probe_all(card, err);

	if (asleep < 0)
		return -1;
	if (card->options.oa_replay)
		text_add(names, "oa:GpuTime,oa:GpuCoreClocks,oa:GpuBusy");
	for (const struct common_name *common = common_names; common->name; common++)
		if (common->is_default)
			add_default(card, common->name, NULL, asleep, names);
	for (const struct appended_default *row = appended_defaults; row->name; row++)
		add_default(card, row->name, row, asleep, names);
	if (!names->length && !names->failed) {
		/* No default is offered. Looking one up gives the error that explains why. */
		if (!find_meter(card, "frequency", err))
			return -1;
		text_add(names, "frequency");
	}
	return names->failed ? fail_memory(err) : 0;
}

static struct event *resolve_name(struct card *card, const char *name, struct error *err)
{
	if (oa_is_event_name(name) && card->oa)
		return oa_resolve(card->oa, name, err);
	if (oa_is_event_name(name)) {
		error_set(err, EOPNOTSUPP, "%s", no_oa);
		return NULL;
	}

	struct meter *meter = find_meter(card, name, err);
	if (!meter)
		return NULL;
	const enum quantity quantity = meter->quantity;
	struct event *event =
		card_event_create(meter->name, quantities[quantity].unit,
				  quantities[quantity].scale, quantity_is_gauge(quantity), err);
	if (!event)
		return NULL;
	event->warning = meter->warning;
	event->detail = meter;
	return event;
}

static struct event *resolve(struct source *source, const char *name, const struct caller *caller,
			     struct error *err)
{
	struct text defaults = { 0 };
	struct event *event = NULL;

	(void)caller;
	if (name)
		return resolve_name(card_of(source), name, err);
	if (list_defaults(card_of(source), &defaults, err) == 0) {
		*strchrnul(defaults.data, ',') = '\0';
		event = resolve_name(card_of(source), defaults.data, err);
	}
	text_free(&defaults);
	return event;
}

static int list(struct source *source, event_visitor *visit, void *context, struct error *err)
{
	struct card *card = card_of(source);
	const int asleep = card_probe_all(card, err);

	if (asleep < 0)
		return -1;
	for (const struct common_name *common = common_names; common->name; common++) {
		const struct meter *meter = catalogue_find(&card->catalogue, common->name);

		if (meter && is_offered(meter, asleep))
			visit_meter(meter, visit, context);
	}
	for (size_t i = 0; i < card->catalogue.count; i++) {
		const struct meter *meter = card->catalogue.meters[i];

		if (!is_common_name(meter->name) && is_offered(meter, asleep))
			visit_meter(meter, visit, context);
	}
	return card->oa ? oa_list(card->oa, visit, context, err) : 0;
}

int check_gpu_preset(const char *name, struct error *err)
{
	if (strcasecmp(name, "default") != 0)
		return fail(err, EINVAL, "a GPU has no preset \"%.100s\", only \"default\"", name);
	return 0;
}

static int find_preset(struct source *source, const char *name, struct preset *preset,
		       struct error *err)
{
	*preset = (struct preset){ 0 };
	if (check_gpu_preset(name, err) < 0)
		return -1;
	if (list_defaults(card_of(source), &preset->events, err) == 0)
		return 0;
	text_free(&preset->events);
	return -1;
}

static int configure(struct source *source, const struct bank_options *options, struct error *err)
{
	const struct card *card = card_of(source);

	if (card->oa)
		return oa_configure(card->oa, options, err);
	if (options->metricset[0])
		return fail(err, EOPNOTSUPP, "%s", no_oa);
	return 0;
}

static struct counter *open_counter(struct source *source, const struct counter_spec *spec,
				    struct error *err)
{
	struct card *card = card_of(source);
	const struct event *event = spec->config->event;

	if (oa_is_event_name(event->name) && card->oa)
		return oa_open(card->oa, spec, err);
	/* An adopted event has no detail. */
	const struct meter *meter = event->detail ?: find_listed(card, event->name, err);
	return meter ? meter_open(card, meter, err) : NULL;
}

static void adopt(struct source *source, const struct bank_options *options)
{
	if (card_of(source)->oa)
		oa_adopt(card_of(source)->oa, options);
}

static void transfer(struct source *source, struct state_io *io, const struct counter_spec *spec,
		     struct counter **counter)
{
	if (oa_is_event_name(spec->config->event->name))
		oa_transfer(card_of(source)->oa, io, spec, counter);
	else
		meter_transfer(card_of(source), find_native, io, spec, counter);
}

const struct source_ops card_source_ops = {
	.resolve = resolve,
	.spells = spells,
	.list = list,
	.preset = find_preset,
	.configure = configure,
	.adopt = adopt,
	.open = open_counter,
	.transfer = transfer,
};

bool source_is_gpu(const struct source *source)
{
	return source->ops == &card_source_ops;
}

struct oa_unit *gpu_oa_unit(const struct source *source)
{
	return source_is_gpu(source) ? CONTAINER_OF(source, const struct card, source)->oa : NULL;
}

int gpu_describe(struct source *source, struct gpu_facts *facts, struct error *err)
{
	struct card *card = card_of(source);

	*facts = (struct gpu_facts){ card->number, pmu_exists(card) ? card->pmu : "",
				     card_state(card, err) };
	if (facts->state == CARD_AWAKE && card_driver_is(card, "nvidia"))
		return nvidia_find_uuid(card, err);
	return facts->state == CARD_GONE && is_shortage(err->code) ? -1 : 0;
}

bool gpu_is_unready(struct source *source, struct error *why)
{
	return card_probe_driver(card_of(source), why) < 0 && why->code != EOPNOTSUPP &&
	       !is_shortage(why->code);
}

struct gpu_identity gpu_identity(struct source *source)
{
	struct card *card = card_of(source);

	return (struct gpu_identity){ card->index, card->identity, card_names(card) };
}

/* The perf_event PMUs of Intel's i915 and xe drivers. */

#include "gpu/backend/backend.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/syscall.h"
#include "pmc/base/sysfs.h"
#include "pmc/names/names.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PMUS "/sys/bus/event_source/devices"

/* In the order of the drivers' class numbers. */
static const struct engine_class {
	const char *native, *common;
	bool is_media;
} classes[] = {
	{ "rcs", "render", false },  { "bcs", "copy", false },	  { "vcs", "video", true },
	{ "vecs", "enhance", true }, { "ccs", "compute", false },
};

struct open_events {
	uint64_t pmu_inode, last;
};

struct perf_value {
	uint64_t count, enabled_ns;
};

/*
 * After a driver is unbound, its perf events stay open but stop counting. Binding it again creates
 * a new sysfs directory for the PMU, so a changed inode reveals this.
 */
static ino_t pmu_inode(const struct card *card)
{
	char path[PATH_MAX];
	struct stat directory;

	snprintf(path, sizeof(path), "%s" PMUS "/%s", sysroot(), card->pmu);
	return stat(path, &directory) == 0 ? directory.st_ino : 0;
}

static int fail_open(const struct meter_handle *handle, struct error *err)
{
	if (errno == EACCES || errno == EPERM)
		return fail(err, EACCES,
			    "the PMU %s needs CAP_PERFMON; run pmcfs as root, or set "
			    "kernel.perf_event_paranoid to 0",
			    handle->card->pmu);
	return fail_errno(err, "cannot open %s on the PMU %s", handle->meter->name,
			  handle->card->pmu);
}

static int attach(struct meter_handle *handle, struct error *err)
{
	struct meter_memory *events = &handle->kept;
	struct cpuset cpus;
	char mask[256];
	uint64_t type;

	if (events->fd_count > 0)
		return 0;
	METER_NUMBERS(handle, struct open_events)->pmu_inode = pmu_inode(handle->card);
	if (sysfs_read_number(&type, PMUS "/%s/type", handle->card->pmu) < 0 ||
	    sysfs_read(mask, sizeof(mask), PMUS "/%s/cpumask", handle->card->pmu) < 0)
		return fail_errno(err, "cannot read the PMU %s", handle->card->pmu);
	if (cpuset_parse(&cpus, mask, err) < 0)
		return -1;
	for (unsigned i = 0; i < handle->meter->config_count; i++) {
		const struct perf_event_attr attr = { .type = (uint32_t)type,
						      .config = handle->meter->configs[i],
						      .read_format =
							      PERF_FORMAT_TOTAL_TIME_ENABLED };
		const int fd = perf_open(&attr, -1, cpuset_next(&cpus, 0), -1, 0);

		if (fd >= 0)
			events->fds[events->fd_count++] = fd;
		else if (errno != ENOENT) /* xe gives ENOENT for an absent engine */
			return fail_open(handle, err);
	}
	if (events->fd_count == 0)
		return fail(err, EOPNOTSUPP, "this card has no %s", handle->meter->name);
	return 0;
}

static int read_all(const struct meter_handle *handle, struct perf_value values[MAX_METER_CONFIGS],
		    struct error *err)
{
	const struct meter_memory *events = &handle->kept;

	memset(values, 0, MAX_METER_CONFIGS * sizeof(*values));
	if (pmu_inode(handle->card) != METER_NUMBERS(handle, const struct open_events)->pmu_inode)
		return fail(err, ENODEV, "the card's driver was unbound; read again");
	for (unsigned i = 0; i < events->fd_count; i++)
		if (read(events->fds[i], &values[i], sizeof(*values)) != sizeof(*values))
			return fail(err, EIO, "cannot read the PMU %s", handle->card->pmu);
	return 0;
}

static int sample_sum(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct perf_value values[MAX_METER_CONFIGS];

	if (read_all(handle, values, err) < 0)
		return -1;
	*value = 0;
	for (size_t i = 0; i < ARRAY_LEN(values); i++)
		*value += values[i].count;
	return 0;
}

/* Each xe engine has two events: engine-active-ticks and engine-total-ticks. */
static int sample_ticks(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct open_events *events = METER_NUMBERS(handle, struct open_events);
	struct perf_value values[MAX_METER_CONFIGS];
	uint64_t ns = 0;

	if (read_all(handle, values, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(values); i += 2)
		if (values[i + 1].count)
			ns += (uint64_t)((long double)values[i].count * values[i + 1].enabled_ns /
					 values[i + 1].count);
	/* The two events are read separately, so their ratio jitters. Keep the total monotonic. */
	if (ns > events->last)
		events->last = ns;
	*value = events->last;
	return 0;
}

/* xe adds the present frequency to the count at every read. */
static int sample_step(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	uint64_t before;

	if (sample_sum(handle, &before, err) < 0 || sample_sum(handle, value, err) < 0)
		return -1;
	*value -= before;
	return 0;
}

#define PMU_OPS(driver, sampler, sleeps)                                                           \
	{                                                                                          \
		.source = (driver), .never_wakes = (sleeps), .attach = attach, .sample = (sampler) \
	}

static const struct meter_ops i915_ops = PMU_OPS("i915", sample_sum, true);
static const struct meter_ops xe_total_ops = PMU_OPS("xe", sample_sum, false);
static const struct meter_ops xe_ticks_ops = PMU_OPS("xe", sample_ticks, false);
static const struct meter_ops xe_step_ops = PMU_OPS("xe", sample_step, false);

/* Appends the config that the PMU's `events` and `format` give to "EVENT,TERM=VALUE". */
static bool add_config(const struct card *card, struct catalogue *catalogue, struct meter *meter,
		       const char *event, const char *terms)
{
	static const struct caller daemon = { .privileged = true };
	char name[MAX_EVENT_NAME];
	struct error err;

	snprintf(name, sizeof(name), "%s/%s%s/", card->pmu, event, terms);
	struct event *encoded = names_encode(name, &daemon, &err);
	if (!encoded) {
		errno = err.code;
		catalogue_check(catalogue, -1);
		return false;
	}
	meter->configs[meter->config_count++] = encoded->parts[0].attr.config;
	event_unref(encoded);
	return true;
}

static bool pmu_lists(const struct card *card, const char *event)
{
	char path[160];

	snprintf(path, sizeof(path), "%s/events/%s", card->pmu, event);
	return sysfs_has(PMUS, path);
}

static bool add_listed_config(const struct card *card, struct catalogue *catalogue,
			      struct meter *meter, const char *event, const char *terms)
{
	return pmu_lists(card, event) && add_config(card, catalogue, meter, event, terms);
}

static struct meter make_model(const struct meter_def *def)
{
	struct meter model = meter_from_def(def);

	model.keeps_awake = !def->ops->never_wakes;
	if (def->ops == &xe_ticks_ops || def->ops == &xe_step_ops)
		model.warning =
			"xe keeps the card awake while this is enabled, and out of C6: rc6 stops";
	else if (model.keeps_awake)
		model.warning = "xe keeps the card awake while this is enabled";
	return model;
}

static bool has_media_gt(const struct card *card)
{
	return sysfs_has(CARD_DEVICE(card), "tile0/gt1");
}

/* xe does not list its engines, so each is only a candidate until it is probed. */
static bool add_xe_engine(const struct card *card, struct catalogue *catalogue, struct meter *meter,
			  size_t class, unsigned instance)
{
	char terms[80];

	snprintf(terms, sizeof(terms), ",gt=%d,engine_class=%zu,engine_instance=%u",
		 classes[class].is_media && has_media_gt(card), class, instance);
	return add_config(card, catalogue, meter, "engine-active-ticks", terms) &&
	       add_config(card, catalogue, meter, "engine-total-ticks", terms);
}

/* Adds a meter for each engine of the class, and one for their sum. */
static void add_class(const struct card *card, struct catalogue *catalogue, size_t class,
		      const struct meter_def *activity)
{
	struct meter sum = make_model(activity);
	char name[32], description[160];

	for (unsigned instance = 0; instance < MAX_CLASS_ENGINES; instance++) {
		struct meter engine = make_model(activity);

		snprintf(name, sizeof(name), "%s%u-%s", classes[class].native, instance,
			 activity->name);
		if (card_driver_is(card, "xe")
			    ? !add_xe_engine(card, catalogue, &engine, class, instance)
			    : !add_listed_config(card, catalogue, &engine, name, ""))
			continue;
		catalogue_add(catalogue, &engine, "%s", name);
		for (unsigned i = 0; i < engine.config_count; i++)
			sum.configs[sum.config_count++] = engine.configs[i];
	}
	snprintf(description, sizeof(description), "%s, summed over the %s engines",
		 activity->description, classes[class].native);
	sum.description = description;
	if (sum.config_count)
		catalogue_add(catalogue, &sum, "%s %s", classes[class].common, activity->name);
}

static void add_i915_event(const struct card *card, struct catalogue *catalogue,
			   const struct meter_def *event)
{
	for (int gt = -1; gt < MAX_GTS; gt++) {
		struct meter model = make_model(event);
		char name[sizeof(model.name)];

		if (gt < 0)
			snprintf(name, sizeof(name), "%s", event->name);
		else
			snprintf(name, sizeof(name), "%s-gt%d", event->name, gt);
		if (add_listed_config(card, catalogue, &model, name, ""))
			catalogue_add(catalogue, &model, "%s", name);
	}
}

static void add_i915(const struct card *card, struct catalogue *catalogue)
{
	static const struct meter_def activities[] = {
		{ "busy", &i915_ops, TOTAL_NANOSECONDS, 1, "time spent working" },
		{ "wait", &i915_ops, TOTAL_NANOSECONDS, 1,
		  "time spent waiting for an event, sampled at 200 Hz" },
		{ "sema", &i915_ops, TOTAL_NANOSECONDS, 1,
		  "time spent waiting on a semaphore, sampled at 200 Hz" },
	};
	static const struct meter_def events[] = {
		{ "actual-frequency", &i915_ops, TOTAL_OCCURRENCES, HZ_PER_MHZ,
		  "clock cycles while awake; their rate is the mean frequency" },
		{ "requested-frequency", &i915_ops, TOTAL_OCCURRENCES, HZ_PER_MHZ,
		  "clock cycles asked for while awake" },
		{ "interrupts", &i915_ops, TOTAL_OCCURRENCES, 1, "interrupts from the card" },
		{ "rc6-residency", &i915_ops, TOTAL_NANOSECONDS, 1, "time in the idle state RC6" },
		{ "software-gt-awake-time", &i915_ops, TOTAL_NANOSECONDS, 1,
		  "time for which the driver held the card awake" },
	};

	for (size_t n = 0; n < ARRAY_LEN(classes); n++)
		for (size_t i = 0; i < ARRAY_LEN(activities); i++)
			add_class(card, catalogue, n, &activities[i]);
	for (size_t i = 0; i < ARRAY_LEN(events); i++)
		add_i915_event(card, catalogue, &events[i]);
}

static void add_xe(const struct card *card, struct catalogue *catalogue)
{
	static const struct meter_def busy = { "busy", &xe_ticks_ops, TOTAL_NANOSECONDS, 1,
					       "time spent working (keeps the card awake)" };
	static const struct meter_def events[] = {
		{ "gt-c6-residency", &xe_total_ops, TOTAL_NANOSECONDS, NS_PER_MS,
		  "time in the idle state C6 (keeps the card awake)" },
		{ "gt-actual-frequency", &xe_step_ops, GAUGE_HERTZ, HZ_PER_MHZ,
		  "actual frequency (keeps the card awake)" },
		{ "gt-requested-frequency", &xe_step_ops, GAUGE_HERTZ, HZ_PER_MHZ,
		  "requested frequency (keeps the card awake)" },
	};

	for (size_t i = 0; i < ARRAY_LEN(classes) && pmu_lists(card, "engine-active-ticks"); i++)
		add_class(card, catalogue, i, &busy);
	for (size_t i = 0; i < ARRAY_LEN(events); i++)
		for (int gt = 0; gt <= has_media_gt(card); gt++) {
			struct meter model = make_model(&events[i]);

			if (add_listed_config(card, catalogue, &model, events[i].name,
					      gt ? ",gt=1" : ",gt=0"))
				catalogue_add(catalogue, &model, "%s%s", events[i].name,
					      gt ? "-gt1" : "");
		}
}

bool pmu_exists(const struct card *card)
{
	return card->pmu[0] && sysfs_has(PMUS, card->pmu);
}

void pmu_add_meters(const struct card *card, struct catalogue *catalogue)
{
	if (!pmu_exists(card))
		return;
	if (card_driver_is(card, "i915"))
		add_i915(card, catalogue);
	else
		add_xe(card, catalogue);
}

void pmu_set_name(struct card *card)
{
	snprintf(card->pmu, sizeof(card->pmu), "%.8s_%s", card->identity.driver,
		 card->identity.slot);
	for (char *colon; (colon = strchr(card->pmu, ':'));)
		*colon = '_';
	if (strcmp(card->pmu, "i915_0000_00_02.0") == 0)
		card->pmu[strlen("i915")] = '\0';
	if (!card_is_intel(card))
		card->pmu[0] = '\0';
}

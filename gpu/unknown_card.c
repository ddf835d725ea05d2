/*
 * A source that stands in for a card that is absent or not ready, when a configuration is checked.
 * Drivers name many events themselves, so it refuses only the names that no card has.
 */
#include "gpu/card/common_names.h"
#include "gpu/gpu.h"
#include "gpu/oa/oa.h"
#include "pmc/base/array.h"
#include "pmc/event/suggest.h"
#include "pmc/names/names.h"

#include <ctype.h>
#include <fnmatch.h>

/* A driver's names have a digit or punctuation, but for these: i915's, and hwmon's labels. */
static bool may_be_native(const char *name)
{
	static const char *const plain[] = { "interrupts",    "temperature *", "voltage *",
					     "fan *",	      "frequency *",   "power *",
					     "burst power *", "energy *" };

	for (size_t i = 0; i < ARRAY_LEN(plain); i++)
		if (fnmatch(plain[i], name, FNM_CASEFOLD) == 0)
			return true;
	while (isalpha((unsigned char)*name) || *name == ' ')
		name++;
	return *name && !strchr(name, ',');
}

/* perf_event also knows the events of Intel's GPU PMUs, which have types of their own. */
static bool is_kernel_event(const char *name)
{
	struct event *event = strpbrk(name, "-:") ? names_lookup(name, &(struct error){ 0 }) : NULL;
	const bool result = event && event->parts[0].attr.type < PERF_TYPE_RAW;

	event_unref(event);
	return result;
}

static void list_common_names(event_visitor *visit, void *context, void *unused)
{
	(void)unused;
	for (const struct common_name *common = common_names; common->name; common++)
		visit(&(struct event_listing){ .name = common->name }, context);
}

static struct event *resolve(struct source *source, const char *name, const struct caller *caller,
			     struct error *err)
{
	(void)source;
	(void)caller;
	if (!name)
		name = common_names[0].name;
	if (is_common_name(name) || oa_is_event_name(name) ||
	    (may_be_native(name) && !is_kernel_event(name)))
		return card_event_create(name, "", 1, false, err);
	error_set(err, EINVAL, "no GPU has an event \"%.100s\"", name);
	suggest_among(name, list_common_names, NULL, err);
	return NULL;
}

/* Any card's default fills at least one slot, and may fill those that later lines refer to. */
static int find_preset(struct source *source, const char *name, struct preset *preset,
		       struct error *err)
{
	(void)source;
	*preset = (struct preset){ 0 };
	if (check_gpu_preset(name, err) < 0)
		return -1;
	for (const struct common_name *common = common_names; common->name; common++)
		if (common->is_default)
			text_printf(&preset->events, "%s%s", preset->events.length ? "," : "",
				    common->name);
	return 0;
}

static int configure(struct source *source, const struct bank_options *options, struct error *err)
{
	(void)source;
	(void)options;
	(void)err;
	return 0;
}

/* Its banks are only ever staged, so nothing is listed or opened. */
static const struct source_ops ops = { .resolve = resolve,
				       .preset = find_preset,
				       .configure = configure };

struct source unknown_card = { &ops };

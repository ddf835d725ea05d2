#pragma once

#include "pmc/base/caller.h"
#include "pmc/base/clock.h"
#include "pmc/event/event.h"

enum {
	MAX_SLOTS = 100,
	MAX_FILTER = 1024,
	MAX_SLOT_NAME = 255,
	MAX_LABELS_BYTES = 1023,
	MAX_METRICSET = 127,
	DEFAULT_BUFFER_BYTES = 16 << 20,
	MIN_BUFFER_BYTES = 4 << 10,
	MAX_BUFFER_BYTES = 256 << 20,
};

/* What the commands have asked of a slot. All zeroes is a fresh one. */
struct slot_config {
	struct event *event; /* NULL while the slot is not in use */
	char *filter, *name;
	uint64_t period, frequency; /* at most one is set; both 0 means no samples */
	uint64_t alarm;
	struct caller requester; /* who made it intrude, if that was not root; else uid 0 */
	unsigned excluded_levels;
	bool event_chosen, levels_chosen; /* as opposed to left at their defaults */
	bool on_exec; /* it is enabled, but the exec that will start it has not come */
	bool enabled, shared, stack, has_alarm;
};

struct bank_options {
	uint64_t interval_ns;
	uint64_t buffer_bytes;		   /* for each CPU */
	char metricset[MAX_METRICSET + 1]; /* empty until one is chosen */
	char labels[MAX_LABELS_BYTES + 1]; /* lines of KEY=VALUE */
};

#define DEFAULT_BANK_OPTIONS ((struct bank_options){ NS_PER_S, DEFAULT_BUFFER_BYTES, "", "" })

static inline bool slot_samples(const struct slot_config *config)
{
	return config->period || config->frequency;
}

/* Whether the slot shows more of its target than a plain count does. */
static inline bool slot_is_restricted(const struct slot_config *config)
{
	return slot_samples(config) || config->filter ||
	       (config->event && (config->event->flags & (EVENT_PROBE | EVENT_ROOT_ONLY)));
}

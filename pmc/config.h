#pragma once

#include "pmc/base/caller.h"
#include "pmc/base/clock.h"
#include "pmc/event/event.h"

#include <stddef.h>
#include <string.h>

enum {
	MAX_SLOTS = 100,
	MAX_FILTER = 1024,
	MAX_SLOT_NAME = 255,
	MAX_LABELS_BYTES = 1023,
	MAX_METRICSET = 127,
	MAX_BY = 511,
	MAX_FIELD_NAME = 63,
	DEFAULT_BUFFER_BYTES = 16 << 20,
	MIN_BUFFER_BYTES = 4 << 10,
	MAX_BUFFER_BYTES = 256 << 20,
	DEFAULT_HISTORY_BYTES = 256 << 20,
	MIN_HISTORY_BYTES = 4 << 10,
};

enum stack_mode {
	STACK_NONE,
	STACK_FRAME_POINTERS,
	STACK_DWARF,
};

/* A slot's configuration, as ctl commands set it. All zeroes is an unused slot. */
struct slot_config {
	struct event *event; /* NULL while the slot is not in use */
	char *filter, *name;
	char sum[MAX_FIELD_NAME +
		 1];		    /* the field to add up, without its dot; empty to count hits */
	uint64_t period, frequency; /* at most one is set; both 0 means no samples */
	uint64_t alarm;
	/*
	 * The user who asked for what slot_is_restricted names. Its uid is 0 for root, or nobody.
	 */
	struct caller requester;
	unsigned excluded_levels;
	/* Shared core events with the same number take their turns on the PMU together. 0 is none.
	 */
	unsigned group;
	bool event_chosen, levels_chosen; /* by a command, rather than by default */
	bool on_exec;			  /* enabled, but still waiting for enable_on_exec */
	bool for_metrics;		  /* a metric put the event here, and may take it away */
	enum stack_mode stack;
	bool enabled, shared, has_alarm;
};

struct history_options {
	uint64_t period_ns, keep_ns; /* whole seconds; 0 without `history` */
	uint64_t max_bytes;
	struct caller writer; /* samples are named with this user's rights */
};

struct bank_options {
	uint64_t interval_ns;
	uint64_t buffer_bytes; /* for each CPU */
	uint64_t linger_ns;
	struct history_options history;
	/* The strings come last, for bank_options_copy. */
	char metricset[MAX_METRICSET + 1]; /* empty until one is chosen */
	char labels[MAX_LABELS_BYTES + 1]; /* lines of KEY=VALUE */
	char by[MAX_BY + 1];		   /* empty if the bank has no keys */
};

#define DEFAULT_LINGER_NS (300 * NS_PER_S)
#define DEFAULT_BANK_OPTIONS                                                                       \
	((struct bank_options){ NS_PER_S, DEFAULT_BUFFER_BYTES, .linger_ns = DEFAULT_LINGER_NS })

static inline void copy_option(char *to, const char *from)
{
	if ((*to = *from))
		memcpy(to, from, strlen(from) + 1);
}

/* An assignment would copy 1.7 KB of unused room, twice in each enable. */
static inline void bank_options_copy(struct bank_options *to, const struct bank_options *from)
{
	memcpy(to, from, offsetof(struct bank_options, metricset));
	copy_option(to->metricset, from->metricset);
	copy_option(to->labels, from->labels);
	copy_option(to->by, from->by);
}

static inline bool slot_samples(const struct slot_config *config)
{
	return config->period || config->frequency;
}

#define TOPDOWN_GROUP (~0U)

/* Slots with the same result other than 0 are in one kernel group, and are opened together. */
static inline unsigned slot_group(const struct slot_config *config)
{
	const unsigned flags = config->event ? config->event->flags : 0;
	const bool is_core =
		(flags & (EVENT_HARDWARE | EVENT_PACKAGE | EVENT_NO_LEVELS)) == EVENT_HARDWARE;

	if (flags & EVENT_NEEDS_LEADER)
		return TOPDOWN_GROUP;
	return is_core && config->shared && !slot_samples(config) ? config->group : 0;
}

/* Whether the slot reveals more than a count, and so is limited to a user's own processes. */
static inline bool slot_is_restricted(const struct slot_config *config)
{
	return slot_samples(config) || config->filter ||
	       (config->event && (config->event->flags & (EVENT_PROBE | EVENT_ROOT_ONLY)));
}

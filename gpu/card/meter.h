#pragma once

/* A meter is one thing that a card can measure. Back ends list theirs in the card's catalogue. */

#include "pmc/base/clock.h"
#include "pmc/source.h"

enum {
	MAX_METER_NAME = 63,
	MAX_CLASS_ENGINES = 9, /* as in both of Intel's drivers */
	MAX_METER_CONFIGS = 2 * MAX_CLASS_ENGINES,
	HZ_PER_MHZ = 1000000,
};

/* What a meter measures. The unit of its count is the same for every vendor. */
enum quantity {
	TOTAL_OCCURRENCES,
	TOTAL_NANOSECONDS,
	TOTAL_MICROJOULES,
	TOTAL_BYTES,
	GAUGE_HERTZ,
	GAUGE_MILLICELSIUS,
	GAUGE_MICROWATTS,
	GAUGE_MILLIVOLTS,
	GAUGE_BYTES,
	GAUGE_BYTES_PER_S,
	GAUGE_MILLIPERCENT,
	GAUGE_RPM,
	GAUGE_NUMBER,
};

static inline bool quantity_is_gauge(enum quantity quantity)
{
	return quantity >= GAUGE_HERTZ;
}

struct card;

/* A meter in use. */
struct meter_handle {
	struct card *card;
	const struct meter *meter;
	void *state; /* zeroed before `attach`, and NULL while detached */
	/* Set by `sample` if it cannot tell how much a total has grown since its last call. */
	bool has_gap;
};

/*
 * All run on the card's workqueue, and fail with EOPNOTSUPP if the card lacks the meter. A meter
 * with `attach` or `needs_probe` is probed before it is listed. `detach` is also called after a
 * failed `attach`.
 */
struct meter_ops {
	const char *source; /* for the `events` table */
	size_t state_size;
	bool never_wakes;
	bool is_cpu_bound; /* reattach it when a CPU goes offline */
	bool needs_probe;
	int (*attach)(struct meter_handle *handle, struct error *err);
	/*
	 * Gives the driver's unit. A total has an arbitrary origin, which each `attach` may move.
	 */
	int (*sample)(struct meter_handle *handle, uint64_t *value, struct error *err);
	void (*detach)(struct meter_handle *handle);
};

enum presence {
	METER_UNPROBED,
	METER_PRESENT,
	METER_ABSENT,
};

/* Intel's drivers notice a register wrap only when it is read. The fastest takes 15 minutes. */
#define WRAP_POLL_NS (120 * NS_PER_S)

/* Only `presence` and `awaits_probe` change once it is in a catalogue. */
struct meter {
	char name[MAX_METER_NAME + 1];
	const char *description;
	const struct meter_ops *ops;
	enum quantity quantity;
	uint64_t factor;     /* counts per unit of `sample` */
	const char *warning; /* static text for the slot's ctl, or NULL */
	bool keeps_awake;
	bool is_rare;  /* a card that cannot be probed is not assumed to have it */
	bool no_alias; /* on this card it is not what a common name means */
	const struct appended_default *appended; /* the row that made this alias, or NULL */
	/* If not 0, the period of extra samples while enabled. */
	uint64_t poll_ns;
	_Atomic enum presence presence;
	atomic_bool awaits_probe; /* `presence` is unknown, or from before a rescan */
	/* Private to the back end. Each of `configs` opens one perf_event descriptor. */
	char path[96];
	unsigned code, instance;
	uint64_t configs[MAX_METER_CONFIGS];
	unsigned config_count;
};

static inline bool meter_needs_probe(const struct meter *meter)
{
	return meter->ops->attach || meter->ops->needs_probe;
}

/* A row in a back end's table of meters. */
struct meter_def {
	const char *name;
	const struct meter_ops *ops;
	enum quantity quantity;
	uint64_t factor;
	const char *description;
};

struct meter meter_from_def(const struct meter_def *def);
int meter_handle_attach(struct meter_handle *handle, struct error *err);
void meter_handle_detach(struct meter_handle *handle);

/* A stopped counter for the meter, or NULL. */
struct counter *meter_open(struct card *card, const struct meter *meter, struct error *err);

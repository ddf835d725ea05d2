#pragma once

/* A meter is one thing that a card can measure. Back ends list theirs in the card's catalogue. */

#include "pmc/base/clock.h"
#include "pmc/source.h"
#include <assert.h>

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

/* What the next daemon needs to go on from a meter's last sample. */
struct meter_memory {
	int fds[MAX_METER_CONFIGS]; /* closed at `detach` */
	unsigned fd_count;
	uint64_t numbers[5];
};

/* `numbers`, as a struct of uint64_t. The order of its fields is part of the state's format. */
#define METER_NUMBERS(handle, type)                                                                \
	({                                                                                         \
		static_assert(sizeof(type) <= sizeof((handle)->kept.numbers), "too large");        \
		(type *)(handle)->kept.numbers;                                                    \
	})

/* A meter in use. */
struct meter_handle {
	struct card *card;
	const struct meter *meter;
	void *state;		  /* zeroed before `attach`, and NULL while detached */
	struct meter_memory kept; /* at `attach`, zeroes or an earlier daemon's */
	bool attached;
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
	bool needs_probe;
	bool ends_with_daemon; /* nothing counts for it while no daemon runs */
	int (*attach)(struct meter_handle *handle, struct error *err);
	/*
	 * Gives the driver's unit. A total has an arbitrary origin, which only a `detach` may move.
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
	const struct meter *native;		 /* if this is an alias */
	/* If not 0, the period of extra samples while enabled. */
	uint64_t poll_ns;
	/* Private to the back end. Each of `configs` opens one perf_event descriptor. */
	char path[96];
	unsigned code, instance;
	uint64_t configs[MAX_METER_CONFIGS];
	unsigned config_count;
	/* These come last, so that a copy can leave them out. */
	_Atomic enum presence presence;
	atomic_bool awaits_probe; /* `presence` is unknown, or from before a rescan */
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
typedef const struct meter *meter_finder(struct card *card, const char *name, struct error *err);
/* As in source_ops. `find` is called on the workqueue, once the loaded counter needs its meter. */
void meter_transfer(struct card *card, meter_finder *find, struct state_io *io,
		    const struct counter_spec *spec, struct counter **counter);

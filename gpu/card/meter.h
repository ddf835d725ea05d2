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

/* Each has one unit of count, whatever the vendor. */
enum quantity {
	TOTAL_OCCURRENCES,
	TOTAL_NANOSECONDS,
	TOTAL_MICROJOULES,
	GAUGE_HERTZ,
	GAUGE_MILLICELSIUS,
	GAUGE_MICROWATTS,
	GAUGE_MILLIVOLTS,
	GAUGE_BYTES,
	GAUGE_BYTES_PER_S,
	GAUGE_MILLIPERCENT,
	GAUGE_RPM,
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
};

/*
 * All are called on the card's lane, and fail with EOPNOTSUPP for what this card lacks. A meter
 * with `attach` or `needs_trial` is tried before it is offered. `detach` also follows an `attach`
 * that failed.
 */
struct meter_ops {
	const char *source; /* for the `events` table */
	size_t state_size;
	bool never_wakes; /* using it does not wake the card */
	bool is_cpu_bound;
	bool needs_probe;
	bool needs_library; /* `attach` only starts that, and may work once it is installed */
	int (*attach)(struct meter_handle *handle, struct error *err);
	/* In the driver's unit. A total may start anywhere, and anew after each `attach`. */
	int (*sample)(struct meter_handle *handle, uint64_t *value, struct error *err);
	void (*detach)(struct meter_handle *handle);
};

enum presence {
	METER_UNPROBED,
	METER_PRESENT,
	METER_ABSENT,
};

/* Intel's drivers notice a register's wrap only when it is read. The shortest lap is 15 minutes. */
#define WRAP_POLL_NS (120 * NS_PER_S)

/* Only `presence` changes once the catalogue is complete. */
struct meter {
	char name[MAX_METER_NAME + 1];
	const char *description;
	const struct meter_ops *ops;
	enum quantity quantity;
	uint64_t factor;  /* counts for each of the driver's units */
	const char *note; /* a static warning for the slot's ctl, or NULL */
	bool keeps_awake;
	/* If set, it has no `attach`, and is sampled this often while enabled. */
	uint64_t poll_ns;
	_Atomic enum presence presence;
	/* The rest is the back end's own. Each config takes one descriptor. */
	char path[96];
	unsigned code;
	uint64_t configs[MAX_METER_CONFIGS];
	unsigned config_count;
};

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

#pragma once

/*
 * A keyer is a set of BPF programs and maps. It counts for all the slots of a bank with keys, or
 * else for one slot that has `sum` or a wait. It cannot change, so most changes to its slots
 * replace it.
 */

#include "pmc/source.h"

struct keyer_request {
	const char *by;
	struct target *target;
	const struct slot_config *slots[MAX_SLOTS]; /* NULL for those that it does not count for */
};

static inline bool slot_needs_keyer(const struct slot_config *config,
				    const struct bank_options *options)
{
	return config->event && (*options->by || *config->sum || event_wait(config->event));
}

/* Loads and attaches the programs, which is slow, unless `present`, which may be NULL, has them. */
struct keyer *keyer_create(const struct keyer_request *request, struct keyer *present,
			   struct error *err);
/* Both accept NULL. The programs are detached later, on a timer thread. */
struct keyer *keyer_ref(struct keyer *keyer);
void keyer_unref(struct keyer *keyer);

/* As source_ops.open. Of a slot's counters, only one may be started at a time. */
struct counter *keyer_open(struct keyer *keyer, const struct counter_spec *spec, struct error *err);
/* NULL unless the counter is from keyer_open. */
struct keyer *counter_keyer(struct counter *counter);
void keyer_set_linger(struct keyer *keyer, uint64_t linger_ns);
/* Zeroes the columns of the chosen slots, which must be stopped, and gives (other) their loads. */
void keyer_reload(struct keyer *keyer, const bool chosen[MAX_SLOTS],
		  const uint64_t loaded[MAX_SLOTS]);

/*
 * The programs go on counting while there is no daemon, and all that they change is in their maps.
 * The keyer may be NULL. Loading gives a reference, and has no effect on the kernel.
 */
void keyer_transfer(struct state_io *io, const struct bank_options *options,
		    struct keyer **pointer);
/* As source_ops.transfer. */
void keyer_transfer_counter(struct state_io *io, const struct counter_spec *spec,
			    struct counter **counter);
/* Starts evicting rows, unless it does already. An adopted keyer must wait for its predecessor. */
int keyer_start_sweeper(struct keyer *keyer, struct error *err);

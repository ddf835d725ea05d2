#pragma once

/* The inside of a bank, for the files that read it, change it and have it follow its target. */

#include "pmc/bank/draft.h"
#include "pmc/bank/slot.h"
#include "pmc/base/quota.h"
#include "pmc/base/timer.h"
#include "pmc/perf/group.h"

#include <pthread.h>

/* With more descriptors, or tasks that have inherited them, any work on a bank is slow. */
enum {
	MAX_QUICK_COUNTERS = 128
};

struct bank {
	char name[sizeof("bank/") + MAX_BANK_NAME];
	struct source *source;
	bool fixed;
	unsigned slot_count;
	atomic_uint references; /* its owner's, and the close_timer's */
	struct timer retry_timer, close_timer;

	/*
	 * Held throughout an edit, and taken first. The slots' configurations and which counters
	 * they have change only under both locks.
	 */
	pthread_mutex_t edit_lock;

	pthread_mutex_t lock; /* never held while counters are opened for an edit, or closed */
	bool retired;
	struct target *target;
	struct target_clock clock;
	uint64_t cgroup;      /* the id that the counters last followed */
	uint64_t refreshes;   /* how often they have followed */
	uint64_t key;	      /* from bank_follow_target */
	struct error trouble; /* why they last failed to; its code is 0 once they have not */
	bool trouble_is_new;
	uint64_t retry_ns; /* the wait before the next try */
	struct descendants *descendants;
	struct bank_options options;
	unsigned descriptors;
	struct groups groups;
	struct recorder *recorder;
	struct charge *charges; /* one for each slot, and a last one for samples */
	struct slot slots[];
};

/* Catches up with the target too, so that no reader has to wait for the monitor. */
int bank_lock(struct bank *bank, struct error *err);
void bank_unlock(struct bank *bank);
/* The next three need the lock. */
int bank_check_present(const struct bank *bank, struct error *err);
void bank_catch_up(struct bank *bank);
/* It needs the edit lock too. On success the draft is left with the old configuration. */
int bank_apply_and_unlock(struct bank *bank, struct draft *draft, struct error *err);

/* Runs the retry_timer. */
void bank_retry(struct timer *timer);

#pragma once

/* The inside of a bank, for tally.c, which reads it, and the plan that changes it. */

#include "pmc/draft.h"
#include "pmc/perf/group.h"
#include "pmc/quota.h"
#include "pmc/slot.h"

#include <pthread.h>

struct bank {
	char name[sizeof("bank/") + MAX_BANK_NAME];
	struct source *source;
	bool fixed;
	unsigned slot_count;

	pthread_mutex_t lock;
	uint64_t locked_ns;
	bool was_slow; /* the last read or edit, so the next is likely to be */
	bool retired, unsettled;
	struct target *target;
	uint64_t ended_ns; /* when the target process was seen to have exited, or 0 */
	uint64_t cgroup;   /* the id that the counters last followed */
	struct bank_options options;
	struct groups groups;
	struct recorder *recorder;
	struct charge *charges; /* one for each slot, and a last one for samples */
	struct slot slots[];
};

/* Catches up with the target too, so that no reader has to wait for the monitor. */
int bank_lock(struct bank *bank, struct error *err);
/* Notes whether the work was slow. */
void bank_unlock(struct bank *bank);
/* The bank is locked. On success the draft is left with the old configuration. */
int bank_apply(struct bank *bank, struct draft *draft, struct error *err);

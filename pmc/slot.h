#pragma once

/* A slot keeps one count across the counters that come and go beneath it. */

#include "pmc/bank.h"

/* A count is what has been banked, plus how far the counter has come since the mark. */
struct ledger {
	struct reading banked, mark;
};

struct slot {
	struct slot_config config;
	struct counter *counter; /* NULL while the slot is not in use */
	struct ledger total;
	struct ledger *cpus; /* NULL unless the target has CPUs */
	int cpu_count;
	struct reading latest;
	uint64_t loaded;
	uint64_t epoch;
	bool starved;	     /* a counter that has since been stopped or replaced was */
	bool rewind_pending; /* a starved counter cannot be read, so its mark waits for a start */

	uint64_t enabled_ns, enabled_since_ns;
	uint64_t queued_ns;    /* when it began to wait for a first turn, if it is shared */
	uint64_t count_at_end; /* when the target process exited */
	bool was_loaded;
};

/* Moves the mark up to the counter. What lies between is banked, or else dropped. */
void slot_mark(struct slot *slot, bool bank_it);
/* For a counter that starts from zero. */
void slot_clear_marks(struct slot *slot);
/* Makes the count `loaded`, as of the mark. */
void slot_rewind(struct slot *slot);

/*
 * Fills in a row, for one CPU or ALL_CPUS. Returns 1 if the slot does not count on that CPU, and
 * -1 if the count is not known. `ended_ns` is when the target process exited, or 0.
 */
int slot_tally(struct slot *slot, int cpu, uint64_t ended_ns, struct tally *row, struct error *err);
/* Brings `enabled_ns` up to date, before `enabled` changes. */
void slot_keep_time(struct slot *slot, uint64_t ended_ns);

#pragma once

/* A slot keeps one count across the counters that come and go beneath it. */

#include "pmc/bank.h"

struct slot {
	struct slot_config config;
	struct counter *counter; /* NULL while the slot is not in use */
	uint64_t loaded;
	/* Added to the counter's readings, modulo 2^64. */
	struct reading offset;
	struct reading *cpu_offsets; /* NULL unless the target has CPUs */
	int cpu_count;
	struct reading latest;
	bool starved; /* a counter that has since been stopped or replaced was */
	uint64_t enabled_ns, enabled_since_ns;
	uint64_t epoch;
};

/* Adds what a stopped counter has counted to the offsets, before it goes. */
void slot_absorb(struct slot *slot);
/* Makes the count `loaded`. What a new counter has counted so far is kept. */
void slot_rewind(struct slot *slot, bool counter_is_new);

/*
 * Fills in a row, for one CPU or ALL_CPUS. Returns 1 if the slot does not count on that CPU, and
 * -1 if the count is not known. `ended_ns` is when the target process exited, or 0.
 */
int slot_tally(struct slot *slot, int cpu, uint64_t ended_ns, struct tally *row, struct error *err);
/* Brings `enabled_ns` up to date, before `enabled` changes. */
void slot_keep_time(struct slot *slot, uint64_t ended_ns);

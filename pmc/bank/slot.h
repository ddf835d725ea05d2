#pragma once

/* A slot keeps one count across the counters that come and go beneath it. */

#include "pmc/bank/bank.h"

/* A count is what has been banked, plus how far the counter has come since the mark. */
struct accumulator {
	struct reading accumulated, mark;
};

struct slot {
	struct slot_config config;
	struct counter *counter; /* NULL while the slot is not in use */
	struct accumulator total;
	struct accumulator *cpus; /* NULL unless the target has CPUs */
	int cpu_count;
	struct reading latest;
	struct doubts doubts;
	bool slow; /* the last call on its counter was, so the next is likely to be */
	uint64_t loaded;
	uint64_t epoch;
	bool starved;	     /* a counter that has since been stopped or replaced was */
	bool rewind_pending; /* a starved counter cannot be read, so its mark waits for a start */

	uint64_t starved_ns; /* `enabled_ns` when it was first seen to be starved, or 0 */

	uint64_t enabled_ns, enabled_since_ns;
	bool was_enabled;      /* since the last reset */
	uint64_t queued_ns;    /* when it began to wait for a first turn, if it is shared */
	uint64_t count_at_end; /* when the target process exited */
	bool was_loaded;
	bool partly_sampled;
};

/* Moves the mark up to the counter. What lies between is banked, or else dropped. */
void slot_mark(struct slot *slot, bool accumulate);
/*
 * `next` holds a counter that runs beside the slot's, and is to replace it. Marks both at a moment
 * between two events, which it returns. If there is no such moment, the count has a gap.
 */
uint64_t slot_mark_both(struct slot *slot, struct slot *next);
/* Exchanges counters with `next`, and goes on from that one's marks. */
void slot_swap_counter(struct slot *slot, struct slot *next);
void slot_doubt(struct slot *slot, enum doubt doubt, uint64_t unobserved_ns);
/* Whether its counter has been enabled in the kernel at any time. */
bool slot_has_run(struct slot *slot);
/* Makes the count `loaded`, as of the mark. */
void slot_rewind(struct slot *slot);

/* A bank's time stands still once its process has exited, and while its cgroup is away. */
struct target_clock {
	uint64_t stopped_ns; /* 0 while it runs */
	bool ended;
};

/*
 * Fills in a row, for one CPU or ALL_CPUS. Returns 1 if the slot does not count on that CPU, and
 * -1 if the count is not known.
 */
int slot_tally(struct slot *slot, int cpu, const struct target_clock *clock, struct tally *row,
	       struct error *err);
/* Asks the counter, after a read of it. That costs more than the read does. */
void slot_update_doubts(struct slot *slot);
/* Adds them to a row from slot_tally. */
void slot_add_doubts(const struct slot *slot, const struct target_clock *clock, struct tally *row);
/* Brings `enabled_ns` up to `now_ns`, before `enabled` or the clock changes. */
void slot_keep_time(struct slot *slot, const struct target_clock *clock, uint64_t now_ns);

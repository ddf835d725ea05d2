#pragma once

/* A slot keeps one count while its counter is stopped, reopened and replaced. */

#include "pmc/bank/bank.h"

/* The count is `accumulated`, plus the counter's advance since the reading `mark`. */
struct accumulator {
	struct reading accumulated, mark;
};

#define NOTHING_RUNS_ON UINT64_MAX

struct slot {
	struct slot_config config;
	struct counter *counter; /* NULL while the slot is not in use */
	struct accumulator total;
	struct accumulator *cpus; /* NULL unless the target has CPUs */
	int cpu_count;
	struct reading latest;
	struct doubts doubts;
	bool slow; /* the last read took over SLOW_READ_NS */
	uint64_t loaded;
	uint64_t epoch;
	bool starved;	     /* a counter was starved before it was stopped or replaced */
	bool reload_pending; /* a starved counter cannot be read, so it is marked at its next start
			      */

	uint64_t starved_ns; /* `enabled_ns` when it was first seen to be starved, or 0 */

	uint64_t enabled_ns, enabled_since_ns;
	bool was_enabled;      /* since the last reset */
	uint64_t queued_ns;    /* when a multiplexed event began to wait for the PMU */
	uint64_t count_at_end; /* when the target process exited, or NOTHING_RUNS_ON */
	/*
	 * When `enable onexec` was given, or 0. config.on_exec ends at the first exec in the
	 * process tree, but this lasts while other tasks wait for theirs.
	 */
	uint64_t onexec_ns;
	bool missed_exec; /* the process exited while the slot waited for an exec */
	bool was_loaded;
	bool partly_sampled;
	bool is_toggled; /* since the bank's record was saved; see toggles.c */
};

/* Sets the mark to the counter's present reading. The advance is accumulated, or else dropped. */
void slot_mark(struct slot *slot, bool accumulate);
/*
 * `next` holds a running counter that is to replace the slot's. Marks both at a moment between two
 * events, and returns its time. If no such moment is found, the slot is given DOUBT_GAP.
 */
uint64_t slot_mark_both(struct slot *slot, struct slot *next);
/* Exchanges counters with `next`, and continues from the marks of `next`. */
void slot_swap_counter(struct slot *slot, struct slot *next);
void slot_doubt(struct slot *slot, enum doubt doubt, uint64_t unobserved_ns);
/* Whether the kernel has ever enabled the slot's counter. */
bool slot_has_run(struct slot *slot);
/* Sets the count at the mark to `loaded`. */
void slot_reload(struct slot *slot);

/* enabled_ns does not advance after the target process exits, or while the cgroup is absent. */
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
/* Collects the counter's doubts after a read. This costs more than the read. */
void slot_update_doubts(struct slot *slot);
/* Adds the slot's doubts to a row from slot_tally, and lowers its coverage. */
void slot_add_doubts(const struct slot *slot, const struct target_clock *clock, struct tally *row);
/* Brings `enabled_ns` up to `now_ns`, before `enabled` or the clock changes. */
void slot_update_time(struct slot *slot, const struct target_clock *clock, uint64_t now_ns);

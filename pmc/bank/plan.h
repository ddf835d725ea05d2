#pragma once

/*
 * The steps that make a bank match a draft. plan.c decides them and opens counters, switch.c stops
 * and starts the counters, and apply.c commits the result.
 */

#include "pmc/bank/bank_state.h"

struct step {
	bool reopen, stop, start;
	bool starved; /* the old counter was starved, which must survive its replacement */
	bool drops_samples;
	bool yields; /* for the new counter */
	bool started, stopped;
	bool stops_late;
	bool marked;	     /* slot_mark_both has been called */
	uint64_t onexec_ns;  /* the slot's, after the commit */
	bool forgets_exec;   /* it is not known which tasks still wait for an exec, so all start */
	struct keyer *keyer; /* a reference, for the new counter */
	struct slot next;    /* the new counter and its marks; after the commit, the old counter */
};

struct plan {
	struct bank *bank;
	struct draft *draft;
	bool retarget, reconfigure;
	bool rekey;			 /* some keyer comes, goes or is replaced */
	struct keyer *keyer;		 /* the bank's next; after the commit, its old one */
	struct recorder *recorder;	 /* a reference, if a slot is to sample */
	struct descendants *descendants; /* a reference, for a process target */
	uint64_t switched_ns;
	struct step *steps;
	struct charge *charges; /* as in the bank */
};

/* Whether one counter can serve both configurations. */
bool same_counter(const struct slot_config *a, const struct slot_config *b);
/* Decides each slot's step, and checks the rules. */
int plan_steps(struct plan *plan, struct error *err);
/* Opens the new counters beside the old, and prepares those that will start. Needs no lock. */
int plan_open(struct plan *plan, struct error *err);
void plan_charges(struct plan *plan);
/* Saves the draft, if the switch will change a counter that the bank's record has. */
void plan_save(struct plan *plan);
/* Stops the old counters and starts the new. If it fails, the old ones run again. */
int plan_switch(struct plan *plan, struct error *err);
/* Whether the slot's counter runs beside its replacement until the bank has been saved. */
bool slot_stops_late(const struct bank *bank, const struct slot *slot,
		     const struct slot_config *next);
/* Stops those, after the commit. */
void plan_stop_replaced(struct plan *plan);
/* groups_end_batch, repeated while the target forks. */
void end_batch_among_forks(struct groups *groups, struct descendants *descendants, pid_t writer);
void plan_end_batch(const struct plan *plan);
/* Undoes `prepare` when no switch follows. */
void plan_abandon(const struct plan *plan);
/* Closes the counters in the steps: the old after a commit, or else the new. Needs no lock. */
void plan_close(struct plan *plan);

/* Polls the running counters that need it, and arms retry_timer for the next time. */
void bank_poll(struct bank *bank);

/* The slot's counter once the plan has been applied. */
static inline struct counter *plan_counter(const struct plan *plan, unsigned index)
{
	const struct step *step = &plan->steps[index];

	return step->reopen ? step->next.counter : plan->bank->slots[index].counter;
}

#pragma once

/*
 * What it takes to make a bank match a draft. plan.c works it out and opens counters, switch.c
 * stops and starts them, and apply.c commits the result.
 */

#include "pmc/bank/bank_state.h"

struct step {
	bool reopen, stop, start;
	bool starved; /* the old counter is, which stopping or replacing it must not hide */
	bool drops_samples;
	bool started, stopped;
	bool marked;	  /* by slot_mark_both */
	struct slot next; /* the new counter and its marks; after the commit, the old counter */
};

struct plan {
	struct bank *bank;
	struct draft *draft;
	bool retarget, reconfigure;
	struct recorder *recorder;	 /* a reference, if a slot is to sample */
	struct descendants *descendants; /* likewise, of a process target */
	uint64_t switched_ns;
	struct step *steps;
	struct charge charges[MAX_SLOTS + 1];
};

/* Decides each slot's step, and checks the rules. */
int plan_steps(struct plan *plan, struct error *err);
/* Opens the new counters beside the old, and prepares those that start. It needs no lock. */
int plan_open(struct plan *plan, struct error *err);
void plan_charges(struct plan *plan);
/* Stops the old counters and starts the new. If it fails, the old ones run again. */
int plan_switch(struct plan *plan, struct error *err);
/* groups_end_batch, for a batch that starts or stops counters. */
void plan_end_batch(const struct plan *plan);
/* Undoes the preparations, in place of a switch. */
void plan_abandon(const struct plan *plan);
/* Closes whichever counters the steps hold. It needs no lock. */
void plan_close(struct plan *plan);

/* The counter that a slot is to have. */
static inline struct counter *plan_counter(const struct plan *plan, unsigned index)
{
	const struct step *step = &plan->steps[index];

	return step->reopen ? step->next.counter : plan->bank->slots[index].counter;
}

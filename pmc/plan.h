#pragma once

/* What it takes to make a bank match a draft. plan.c works it out, and apply.c does it. */

#include "pmc/bank_state.h"

struct step {
	bool reopen, stop, start;
	bool starved; /* the old counter is, which stopping or replacing it must not hide */
	bool started;
	struct counter *fresh; /* stopped, until the switch */
	struct ledger *cpus;
	int cpu_count;
};

struct plan {
	struct bank *bank;
	struct draft *draft;
	bool retarget, reconfigure;
	struct step steps[MAX_SLOTS];
	struct charge charges[MAX_SLOTS + 1];
};

/* Decides each slot's step, and checks the rules. */
int plan_steps(struct plan *plan, struct error *err);
/* Opens the new counters beside the old, and works out the charges. */
int plan_open(struct plan *plan, struct error *err);
/* Closes whichever counters the steps hold. */
void plan_close(struct plan *plan);

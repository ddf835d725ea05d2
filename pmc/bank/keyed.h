#pragma once

/* The part of a plan that concerns the bank's keyer. */

#include "pmc/bank/plan.h"

/* Decides whether the keyer is replaced, and marks its slots for reopening. Call it first. */
int keyed_plan(struct plan *plan, struct error *err);
/* Gives a keyer to each step that needs one, and loads those that are new. Needs no lock. */
int keyed_load(struct plan *plan, struct error *err);
void keyed_commit(struct plan *plan);
/* Makes the columns follow the slots that are reloaded, which must be stopped. */
void keyed_reload(const struct plan *plan);

#pragma once

/* The events in formulas: how they are spelt, and whether they can be right for a target. */

#include "pmc/metric/compile.h"

/* Returns a reference, or NULL. Only a user's definition needs its `author`. */
struct event *operand_resolve(const struct metric_scope *scope, struct definition definition,
			      const struct caller *author, const char *name, struct error *err);
/* Refuses an event that cannot count on the target, and otherwise gives its traits. */
int operand_check(const struct metric_scope *scope, const struct event *event, unsigned *traits,
		  struct error *err);
/* Refuses a metric whose operands would count on different CPUs. */
int operands_check_mix(const struct metric_scope *scope, struct definition definition,
		       unsigned traits, struct error *err);

#pragma once

/* The values of metrics, from a snapshot of a bank's slots. No lock is needed. */

#include "pmc/bank/bank.h"

/* `rows` has a row for each of the set's metrics, and then for each of their parents. */
typedef void metric_visitor(const struct metric_set *set, const struct tally *rows, void *context);

/*
 * Evaluates a set, which may be NULL, over the time since the marks, or since the reset for NULL.
 * For the rows of bank_tally_cpus, it visits each CPU in turn.
 */
int metrics_evaluate(const struct metric_set *set, const struct tallies *tallies,
		     const struct count_marks *since, metric_visitor *visit, void *context,
		     struct error *err);

/* The built-in metrics that happen to have their events in the slots. */
struct derivation {
	unsigned levels;
	const char *core_type; /* the one PMU of a hybrid CPU that the counts are of, or NULL */
	void *context;
};

/* Each call of `visit` has a struct derivation for its context, which holds the one given here. */
int metrics_derive(const struct tallies *tallies, metric_visitor *visit, void *context,
		   struct error *err);

#pragma once

/* A bank's counts by key: the rows of `top`, in order. No lock is needed. */

#include "pmc/bank/bank.h"
#include "pmc/keyed/rows.h"

struct top {
	const struct tallies *tallies;
	struct key_rows rows; /* none if the bank has no keys; (other) only if it has counts */
	size_t metric_count;
	double *metrics; /* for each row and metric; NaN where there is no value */
	bool is_histogram;
};

/* `top` borrows the tallies, and needs top_free whatever the result. */
int top_read(struct top *top, const struct tallies *tallies, struct error *err);
void top_free(struct top *top);

static inline uint64_t top_count(const struct top *top, const struct key_row *row,
				 const struct tally *slot)
{
	return row->values[top->rows.value_of[slot->slot]];
}

/* For a slot whose event is a wait. */
static inline uint64_t top_hits(const struct top *top, const struct key_row *row,
				const struct tally *slot)
{
	return row->values[top->rows.value_of[slot->slot] + 1];
}

static inline double top_metric(const struct top *top, const struct key_row *row, size_t metric)
{
	return top->metrics[(size_t)(row - top->rows.list) * top->metric_count + metric];
}

#pragma once

#include "pmc/bank/bank.h"

/* A number that is worked out from several counts, such as instructions per cycle. */
struct metric {
	const char *name, *unit;
	double value;
	bool estimated;
};

typedef void metric_visitor(const struct metric *metric, void *context);
/* Visits each figure whose events are all among the rows, however those were set. Returns 0, or the
 * errno of a shortage that may have hidden some. */
int metrics_derive(const struct tallies *tallies, metric_visitor *visit, void *context);
/* Frees the events that figures_derive has looked up. */
void metrics_finish(void);

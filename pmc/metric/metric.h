#pragma once

/* Metrics: numbers derived from several counts, such as instructions per cycle. */

#include "pmc/bank/bank.h"

struct metric {
	const char *name, *unit;
	double value;
	bool estimated;
};

typedef void metric_visitor(const struct metric *metric, void *context);
/* Visits each metric whose events are all in `tallies`. Returns 0 or an is_shortage errno. */
int metrics_derive(const struct tallies *tallies, metric_visitor *visit, void *context);
/* Frees the events that metrics_derive has looked up. No other thread may be deriving. */
void metrics_finish(void);

#pragma once

#include "pmc/bank/bank.h"

/* A number that is worked out from several counts, such as instructions per cycle. */
struct figure {
	const char *name, *unit;
	double value;
	bool estimated;
};

typedef void figure_visitor(const struct figure *figure, void *context);
/* Visits each figure whose events are all among the rows, however those were set. Returns 0, or the
 * errno of a shortage that may have hidden some. */
int figures_derive(const struct tallies *tallies, figure_visitor *visit, void *context);
/* Frees the events that figures_derive has looked up. */
void figures_finish(void);

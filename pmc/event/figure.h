#pragma once

#include "pmc/bank.h"

/* perf's umc_cas_cmd.rd and .wr, from Zen 4 on. Each moves 64 bytes. */
#define AMD_CAS_READS "amd_umc/event=0xa,rdwrmask=1/"
#define AMD_CAS_WRITES "amd_umc/event=0xa,rdwrmask=2/"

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

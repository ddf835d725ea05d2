#pragma once

#include "pmc/bank.h"

/* As source_ops.preset. */
int preset_find(const char *name, struct preset *preset, struct error *err);
/* Adds the name of each preset that this machine supports, each after a blank. */
void preset_list(struct text *out);

/* A number that is worked out from several counts, such as instructions per cycle. */
struct figure {
	const char *name, *unit;
	double value;
	bool estimated;
};

typedef void figure_visitor(const struct figure *figure, void *context);
/* Visits each figure whose events are all among the rows, however those were set. */
void figures_derive(const struct tallies *tallies, figure_visitor *visit, void *context);

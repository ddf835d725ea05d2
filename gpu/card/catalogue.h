#pragma once

#include "gpu/card/meter.h"

/*
 * A card's meters. Filling it reads only names and labels, which wakes nothing. As with text, the
 * first failure is kept and the rest is ignored, so back ends need not check.
 */
struct catalogue {
	struct meter **meters;
	size_t count;
	struct error failure; /* code 0 if there has been none */
};

/* Adds a copy under this name, unless the name is taken. */
void catalogue_add(struct catalogue *catalogue, const struct meter *model, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Letter case does not matter, and any run of blanks, '-' and '_' equals any other. */
struct meter *catalogue_find(const struct catalogue *catalogue, const char *name);
/* Passes on the result of a sysfs call, and keeps a shortage as the failure. */
int catalogue_check(struct catalogue *catalogue, int result);
void catalogue_free(struct catalogue *catalogue);

bool meter_names_match(const char *a, const char *b);

#pragma once

/*
 * The list of a card's meters. Filling it reads only names and labels, so the card is not woken. As
 * in struct text, the first failure is kept and later additions are ignored, so back ends need not
 * check.
 */

#include "gpu/card/meter.h"

enum {
	MAX_METERS = 1024
};

/* It only grows, so it may be read while one thread adds to it. */
struct catalogue {
	struct meter *meters[MAX_METERS];
	atomic_size_t count;
	struct error failure; /* code 0 if there has been none */
};

/* Adds a copy of the meter and its description under this name, unless the name is taken. */
void catalogue_add(struct catalogue *catalogue, const struct meter *model, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Letter case does not matter, and any run of blanks, '-' and '_' equals any other. */
struct meter *catalogue_find(const struct catalogue *catalogue, const char *name);
/* Returns `result`, that of a sysfs call. Records the failure if errno is a shortage. */
int catalogue_check(struct catalogue *catalogue, int result);
void catalogue_free(struct catalogue *catalogue);

bool meter_names_match(const char *a, const char *b);

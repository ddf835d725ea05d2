#pragma once

/* Event names that mean the same on every vendor's cards, such as "render busy". */

#include "gpu/card/catalogue.h"

struct common_name {
	const char *name;
	bool is_default;	/* part of `preset default` */
	const char *natives[6]; /* an alias for the first of these that the card has */
};

/* In listing order, ended by a NULL name. */
extern const struct common_name common_names[];

/*
 * A further native for a common name, on a card that has none of the others. `preset default` takes
 * these after the rest, in this order. Ended by a NULL name.
 */
extern const struct appended_default {
	const char *name, *native;
} appended_defaults[];

bool is_common_name(const char *name);
/* Adds the aliases. Call after the back ends have added their meters. */
void common_names_add_meters(struct catalogue *catalogue);

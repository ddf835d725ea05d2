#pragma once

/* The names that mean the same on every vendor's cards. */

#include "gpu/card/catalogue.h"

struct common_name {
	const char *name;
	bool is_default;	/* `preset default` wants it */
	const char *natives[6]; /* it stands for the first that a card has */
};

/* In the order of listing. The last has no name. */
extern const struct common_name common_names[];

bool is_common_name(const char *name);
/* Gives the shared names to the native meters that are already there. */
void common_names_add_meters(struct catalogue *catalogue);

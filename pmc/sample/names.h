#pragma once

/* A set of strings, so that equal ones are one pointer. All zeroes is an empty one. */
struct names {
	void *tree;
};

/* Returns the set's copy, or NULL without memory. */
const char *names_add(struct names *names, const char *name);
void names_free(struct names *names);

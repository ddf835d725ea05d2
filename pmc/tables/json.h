#pragma once

/* A JSON object of strings, parsed by Jansson. */

#include "pmc/base/error.h"

/* Zero-initialize it. */
struct json_entry {
	struct json_t *object;
	char *memory; /* holds all of `object` */
};

/* On a syntax error, `line` is its line in the text, counting from 0. */
int json_entry_parse(struct json_entry *entry, const char *text, size_t length, unsigned *line,
		     struct error *err);
/* Empty if the key is absent, or nothing was parsed. A number is given in decimal. */
const char *json_entry_get(const struct json_entry *entry, const char *key);
void json_entry_free(struct json_entry *entry);

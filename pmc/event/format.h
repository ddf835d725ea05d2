#pragma once

/* The two small languages of a PMU's directory: "config:0-7,21" and "event=0x3c,edge". */

#include "pmc/event.h"

enum {
	MAX_TERMS = 32,
	MAX_TERMS_TEXT = 1024
};

/* The bits of the attribute that hold one field, lowest first. */
struct format {
	unsigned word; /* config, config1, config2 or config3 */
	uint64_t bits;
};

struct term {
	const char *name;
	const char *value; /* NULL for a bare word */
};

struct terms {
	struct term list[MAX_TERMS];
	size_t count;
	char text[MAX_TERMS_TEXT]; /* what the terms point into */
};

/* Like number_scan, for numbers as perf reads them: hex after 0x, and otherwise decimal. */
const char *value_scan(const char *string, uint64_t *value);

bool format_parse(struct format *format, const char *text);
uint64_t format_largest(const struct format *format);
/* Sets the value's bits, and clears none, because fields overlap. False if it does not fit. */
bool format_deposit(const struct format *format, uint64_t value, struct perf_event_attr *attr);
void format_clear(const struct format *format, struct perf_event_attr *attr);

int terms_parse(struct terms *terms, const char *text, size_t length, struct error *err);
const struct term *terms_find(const struct terms *terms, const char *name);
/* Whether the term steers perf itself, as name= and period= do, and is no part of the event. */
bool term_is_perfs_own(const struct term *term);

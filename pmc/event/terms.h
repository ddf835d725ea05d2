#pragma once

/* Lists such as "event=0x3c,edge", which both event names and a PMU's aliases are made of. */

#include "pmc/event/event.h"

#define PERIOD_IS_IGNORED "a period or freq in the name is ignored; use those commands"

enum {
	MAX_EVENT_TERMS = 32,
	MAX_TERMS_TEXT = 1024
};

struct term {
	const char *name;
	const char *value; /* NULL for a bare word */
};

struct terms {
	struct term list[MAX_EVENT_TERMS];
	size_t count;
	char text[MAX_TERMS_TEXT]; /* what the terms point into */
};

/* Like number_scan, for numbers as perf reads them: hex after 0x, and otherwise decimal. */
const char *value_scan(const char *string, uint64_t *value);

int terms_parse(struct terms *terms, const char *text, size_t length, struct error *err);
const struct term *terms_find(const struct terms *terms, const char *name);
/* Whether the term steers perf itself, as name= and period= do, and is no part of the event. */
bool term_is_perfs_own(const struct term *term);
/* Refuses those of them that would change the count, and warns of those that have no effect. */
int terms_apply_perfs_own(const struct terms *terms, struct event *event, struct error *err);
/* Whether any term is not one of those. */
bool terms_have_fields(const struct terms *terms);
/* Sets event->label from the last name= term, if there is one. */
int terms_set_label(const struct terms *terms, struct event *event, struct error *err);

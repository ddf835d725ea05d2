#pragma once

/* Parses lists of terms such as "event=0x3c,edge", which occur in event names and in aliases. */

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
/* Whether the term is an option of the perf tool, such as name= or period=, not a PMU field. */
bool term_is_tool_term(const struct term *term);
/* Refuses the tool terms that would change the count, and warns of those that are ignored. */
int terms_check_tool_terms(const struct terms *terms, struct event *event, struct error *err);
/* Whether any term is not a tool term. */
bool terms_have_fields(const struct terms *terms);
/* Sets event->label from the last name= term, if there is one. */
int terms_set_label(const struct terms *terms, struct event *event, struct error *err);

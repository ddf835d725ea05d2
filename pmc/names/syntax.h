#pragma once

/* A family is one way of spelling events. Each is a row of the table in names.c. */

#include "pmc/names/names.h"

/* A name on its way to becoming an event. */
struct parse_state {
	const char *name;	       /* all of it */
	char stem[MAX_EVENT_NAME + 1]; /* less what look like perf's modifiers */
	const char *modifiers;
	const struct caller *caller;
	bool explain;	     /* somebody will read the reason, so it is worth a search */
	struct event *event; /* named after the stem; a family may tidy that name */
};

/* A saved configuration must load, even with a name that would be refused if it were typed. */
static inline bool parse_is_restored(const struct parse_state *parse)
{
	return parse->caller && parse->caller->restoring;
}

/* Besides these, a family returns -1 for a name that is its own and cannot be had. */
enum {
	NOT_MINE = 0,
	ENCODED = 1
};

typedef int syntax_encode(struct parse_state *parse, struct error *err);
/* Visits the names that may work here. */
typedef int syntax_list(event_visitor *visit, void *context, struct error *err);

struct event_syntax {
	syntax_encode *encode;
	syntax_list *list; /* NULL if the names are without number */
	bool traced;	   /* lists only what works, and is too slow to try name by name */
};

extern const struct event_syntax event_syntaxes[];
extern const size_t syntax_count;

syntax_encode generic_encode, cache_encode, raw_encode, breakpoint_encode, uprobe_encode,
	kprobe_encode, liteos_encode, plan9_encode, pmu_terms_encode, pmu_alias_encode,
	tracepoint_encode, native_encode;
syntax_list generic_list, cache_list, liteos_list, plan9_list, pmu_alias_list, tracepoint_list,
	native_list;

/* For a family that finds the supposed modifiers to be the end of the name proper. */
void parse_take_whole(struct parse_state *parse);
void parse_rename(struct parse_state *parse, const char *name);
/* Encodes the event that `name` means, and keeps the request's own name. */
int parse_encode_as(struct parse_state *parse, const char *name, struct error *err);
/* The same for a name that is known to be real, so that it fails rather than give NOT_MINE. */
int parse_redirect(struct parse_state *parse, const char *name, struct error *err);

/* For the daemon's own use: as names_resolve for root, less the search for similar names. */
struct event *names_lookup(const char *name, struct error *err);
/* Whether a name is these words, in any letter case and with any blanks between them. */
bool names_same_words(const char *name, const char *words);

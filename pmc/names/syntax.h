#pragma once

/*
 * A syntax is one way of spelling events, and a row of event_syntaxes in names.c. A name may hold
 * another, as cpu_atom/cycles/ does, so a syntax gets the others through its parse_state.
 */

#include "pmc/names/names.h"

#define BLANKS " \t\r\n"

struct parse_state {
	const char *name;	       /* as written */
	char stem[MAX_EVENT_NAME + 1]; /* without a suffix that looks like perf's modifiers */
	const char *modifiers;
	const struct caller *caller;
	bool explain;	     /* a user will see the error, so search for similar names */
	struct event *event; /* named after the stem, until a syntax renames it */
	const struct event_syntax *syntaxes;
	struct event *(*lookup)(const char *name, struct error *err); /* names_lookup */
};

/* A saved configuration must load, even with a name that would be refused if it were typed. */
static inline bool parse_is_restored(const struct parse_state *parse)
{
	return parse->caller && parse->caller->restoring;
}

/* Results of syntax_encode, which returns -1 if it recognises the name but cannot encode it. */
enum {
	NO_MATCH = 0,
	ENCODED = 1
};

typedef int syntax_encode(struct parse_state *parse, struct error *err);
/* Visits the names that may work here. */
typedef int syntax_list(event_visitor *visit, void *context, struct error *err);

struct event_syntax {
	syntax_encode *encode;
	syntax_list *list; /* NULL if the names cannot be enumerated */
	bool uncached;	   /* the list is neither checked by trial opens nor cached */
};

/* Ended by a row of zeroes. */
extern const struct event_syntax event_syntaxes[];

syntax_encode generic_encode, cache_encode, raw_encode, breakpoint_encode, uprobe_encode,
	kprobe_encode, liteos_encode, plan9_encode, pmu_terms_encode, pmu_alias_encode,
	tracepoint_encode, table_encode, native_encode, wait_encode;
syntax_list generic_list, cache_list, liteos_list, plan9_list, pmu_alias_list, tracepoint_list,
	native_list, wait_list;

/* Takes a name such as ex_ret_brn:e if libpfm4 can, to which :e and :I mean edge and invert. */
syntax_encode native_encode_if_ambiguous;

/* Puts the suffix back on the stem, when it turns out not to be modifiers. */
void parse_keep_suffix(struct parse_state *parse);
void parse_rename(struct parse_state *parse, const char *name);
/* Tries each syntax in turn. */
syntax_encode parse_encode;
/* Encodes `name` into parse->event, which keeps its own name. */
int parse_encode_as(struct parse_state *parse, const char *name, struct error *err);

/* Whether a name is these words, in any letter case and with any blanks between them. */
bool names_same_words(const char *name, const char *words);

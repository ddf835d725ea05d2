#include "pmc/event/terms.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

const char *value_scan(const char *string, uint64_t *value)
{
	return number_scan(string, strncasecmp(string, "0x", 2) == 0 ? 16 : 10, value);
}

static char *trim(char *string)
{
	char *end = strchr(string, '\0');

	while (end > string && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return string + strspn(string, " \t");
}

/* Ends the term at the first comma outside quotation marks, and returns the next one or NULL. */
static char *cut_term(char *at)
{
	bool quoted = false;

	for (; *at && (quoted || *at != ','); at++)
		quoted ^= *at == '\'';
	if (!*at)
		return NULL;
	*at = '\0';
	return at + 1;
}

/* A term's name is used as a file name in sysfs, so it must not leave the directory. */
static bool is_term_name(const char *name)
{
	return (isalnum((unsigned char)*name) || *name == '_' || *name == '@') &&
	       !strchr(name, '/');
}

int terms_parse(struct terms *terms, const char *text, size_t length, struct error *err)
{
	terms->count = 0;
	if (length >= sizeof(terms->text))
		return fail(err, E2BIG, "a list of terms is at most %zu bytes",
			    sizeof(terms->text) - 1);
	*(char *)mempcpy(terms->text, text, length) = '\0';
	char *next = trim(terms->text);
	for (next = *next ? next : NULL; next;) {
		char *value = next;

		next = cut_term(next);
		const char *name = trim(strsep(&value, "="));
		if (!is_term_name(name))
			return fail(err, EINVAL,
				    "\"%.*s\" is not a list such as event=0x3c,umask=1",
				    (int)length, text);
		if (terms->count == MAX_EVENT_TERMS)
			return fail(err, E2BIG, "an event has at most %d terms", MAX_EVENT_TERMS);
		terms->list[terms->count++] = (struct term){ name, value ? trim(value) : NULL };
	}
	return 0;
}

const struct term *terms_find(const struct terms *terms, const char *name)
{
	for (size_t i = 0; i < terms->count; i++)
		if (strcasecmp(terms->list[i].name, name) == 0)
			return &terms->list[i];
	return NULL;
}

/* The terms that perf's parse-events.l reserves, other than config, config1 and so on. */
static const struct tool_term {
	const char *pattern;
	const char *warning; /* for a term that is accepted and ignored */
	const char *refusal; /* for a term that is refused */
} tool_terms[] = {
	{ .pattern = "name" }, /* See terms_set_label. */
	{ .pattern = "metric-id" },
	{ .pattern = "inherit" },
	{ "percore", .warning = "percore changes no total, and percpu keeps a row for each CPU" },
	{ "period", .warning = PERIOD_IS_IGNORED },
	{ "freq", .warning = PERIOD_IS_IGNORED },
	{ "time", .warning = "time is ignored, as every sample has its time" },
	{ "call-graph", .warning = "call-graph is ignored; use the command stack" },
	{ "stack-size", .warning = "stack-size is ignored, and info gives max_stack_bytes" },
	{ "max-stack", .warning = "max-stack is ignored; info gives the limit" },
	{ "overwrite", .warning = "overwrite is ignored; a full buffer loses the newest samples" },
	{ .pattern = "no-overwrite" },
	{ "no-inherit", .refusal = "a process bank always counts descendants" },
	{ "nr", .refusal = "samples are limited by the command buffer" },
	{ "branch_type", .refusal = "samples hold no branch stack" },
	{ "aux-*", .refusal = "pmcfs reads no AUX area" },
	{ "@*", .refusal = "pmcfs passes no terms to a tracing driver" },
};

static const struct tool_term *find_tool_term(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(tool_terms); i++)
		if (fnmatch(tool_terms[i].pattern, name, FNM_CASEFOLD) == 0)
			return &tool_terms[i];
	return NULL;
}

bool term_is_tool_term(const struct term *term)
{
	return find_tool_term(term->name);
}

static int check_tool_term(const struct term *term, struct event *event, struct error *err)
{
	const bool inherit = strcasecmp(term->name, "inherit") == 0;
	uint64_t on = 1;

	if (inherit || strcasecmp(term->name, "no-inherit") == 0 ||
	    strcasecmp(term->name, "percore") == 0) {
		const char *end = term->value ? value_scan(term->value, &on) : "";

		if (!end || *end || on > 1)
			return fail(err, EINVAL, "%s is 0 or 1, not \"%.60s\"", term->name,
				    term->value);
	}
	if (!on && !inherit)
		return 0;
	const struct tool_term *meaning = find_tool_term(on ? term->name : "no-inherit");
	if (meaning->refusal)
		return fail(err, EOPNOTSUPP, "perf's term %.60s%s cannot apply: %s; leave it out",
			    term->name, on ? "" : "=0", meaning->refusal);
	if (meaning->warning)
		event_add_warning(event, meaning->warning);
	return 0;
}

int terms_check_tool_terms(const struct terms *terms, struct event *event, struct error *err)
{
	for (size_t i = 0; i < terms->count; i++)
		if (term_is_tool_term(&terms->list[i]) &&
		    check_tool_term(&terms->list[i], event, err) < 0)
			return -1;
	return 0;
}

int terms_set_label(const struct terms *terms, struct event *event, struct error *err)
{
	for (size_t i = terms->count; i-- > 0;) {
		const char *value = terms->list[i].value;

		if (!value || strcasecmp(terms->list[i].name, "name") != 0)
			continue;
		const size_t length = strlen(value);
		const bool quoted =
			length >= 2 && strchr("'\"", *value) && value[length - 1] == *value;
		free(event->label);
		event->label = quoted ? strndup(value + 1, length - 2) : strdup(value);
		return event->label ? 0 : fail_memory(err);
	}
	return 0;
}

bool terms_have_fields(const struct terms *terms)
{
	for (size_t i = 0; i < terms->count; i++)
		if (!term_is_tool_term(&terms->list[i]))
			return true;
	return false;
}

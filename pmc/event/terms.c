#include "pmc/event/terms.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"

#include <ctype.h>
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

/* A term's name becomes the name of a file. */
static bool is_term_name(const char *name)
{
	return (isalnum((unsigned char)*name) || *name == '_') && !strchr(name, '/');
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

bool term_is_perfs_own(const struct term *term)
{
	static const char *const names[] = {
		"name",	      "metric-id", "period",  "freq",	    "time",	 "call-graph",
		"stack-size", "max-stack", "inherit", "no-inherit", "overwrite", "no-overwrite",
	};

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strcasecmp(term->name, names[i]) == 0)
			return true;
	return false;
}

bool terms_have_fields(const struct terms *terms)
{
	for (size_t i = 0; i < terms->count; i++)
		if (!term_is_perfs_own(&terms->list[i]))
			return true;
	return false;
}

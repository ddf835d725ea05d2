#include "pmc/names/syntax.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

void parse_rename(struct parse_state *parse, const char *name)
{
	snprintf(parse->event->name, sizeof(parse->event->name), "%s", name);
}

void parse_keep_suffix(struct parse_state *parse)
{
	snprintf(parse->stem, sizeof(parse->stem), "%s", parse->name);
	parse->modifiers = "";
	parse_rename(parse, parse->name);
}

int parse_encode(struct parse_state *parse, struct error *err)
{
	int result = NO_MATCH;

	for (const struct event_syntax *syntax = parse->syntaxes;
	     syntax->encode && result == NO_MATCH; syntax++)
		result = syntax->encode(parse, err);
	return result;
}

int parse_encode_as(struct parse_state *parse, const char *name, struct error *err)
{
	struct parse_state inner = *parse;
	char own_name[sizeof(parse->event->name)];

	inner.name = name;
	inner.modifiers = "";
	inner.explain = false;
	memcpy(own_name, parse->event->name, sizeof(own_name));
	snprintf(inner.stem, sizeof(inner.stem), "%s", name);
	const int result = parse_encode(&inner, err);
	parse_rename(parse, own_name);
	return result;
}

bool names_same_words(const char *name, const char *words)
{
	for (; *words; words++) {
		const size_t blanks = strspn(name, BLANKS);

		if (*words == ' ' ? blanks == 0
				  : tolower((unsigned char)*name) != tolower((unsigned char)*words))
			return false;
		name += *words == ' ' ? blanks : 1;
	}
	return *name == '\0';
}

#include "fs/format/lines.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static size_t line_length(const char *bytes, size_t length)
{
	size_t at = 0;

	while (at < length && bytes[at] != '\n' && bytes[at] != '\r')
		at++;
	return at;
}

static int handle_with_tail(struct text *tail, const char *bytes, size_t length,
			    line_handler *handle, void *context, struct error *err)
{
	if (tail->length == 0)
		return handle(bytes, length, context, err);
	text_append(tail, bytes, length);
	const int result =
		tail->failed ? fail_memory(err) : handle(tail->data, tail->length, context, err);
	text_free(tail);
	return result;
}

int lines_feed(struct text *tail, const char *bytes, size_t length, bool last, line_handler *handle,
	       void *context, struct error *err)
{
	while (length > 0 || (last && tail->length > 0)) {
		size_t used = line_length(bytes, length);

		if (used == length && !last && tail->length + length <= MAX_LINE) {
			text_append(tail, bytes, length);
			if (!tail->failed)
				return 0;
			text_free(tail);
			return fail_memory(err);
		}
		if (handle_with_tail(tail, bytes, used, handle, context, err) < 0)
			return -1;
		if (used + 1 < length && bytes[used] == '\r' && bytes[used + 1] == '\n')
			used++;
		used += used < length;
		bytes += used;
		length -= used;
	}
	return 0;
}

static size_t blank_length(const char *at)
{
	if (*at == ' ' || *at == '\t')
		return 1;
	return at[0] == NO_BREAK_SPACE[0] && at[1] == NO_BREAK_SPACE[1] ? 2 : 0;
}

char *skip_blanks(char *at)
{
	while (blank_length(at))
		at += blank_length(at);
	return at;
}

int line_clean(char line[MAX_LINE + 1], const char *bytes, size_t length, struct error *err)
{
	if (length > MAX_LINE)
		return fail(err, E2BIG, "a line is at most %d bytes; split it", MAX_LINE);
	if (length >= 3 && memcmp(bytes, BYTE_ORDER_MARK, 3) == 0) {
		bytes += 3;
		length -= 3;
	}
	memcpy(line, bytes, length);
	line[length] = '\0';
	/* A comment may be in any encoding. */
	if (*skip_blanks(line) == '#' && strlen(line) == length)
		return 0;
	for (size_t at = 0, step; at < length; at += step) {
		step = line[at] == '\t' || (line[at] >= ' ' && line[at] <= '~')
			       ? 1
			       : printable_length(line + at);
		if (step == 0)
			return fail(err, EINVAL, "byte 0x%02x is not text; write commands in UTF-8",
				    (unsigned char)line[at]);
	}
	return 0;
}

/* The quote that closes the one at `at`, or NULL. */
static const char *closing_quote(const char *at)
{
	const char quote = *at;

	if (quote != '"' && quote != '\'')
		return NULL;
	for (at++; *at && *at != quote; at++)
		at += quote == '"' && *at == '\\' && at[1];
	return *at ? at : NULL;
}

/* The command so far is from `start` to `end`, and a blank follows it. */
static bool starts_comment(const char *start, char *end, const char *at, hash_test *keeps_hash)
{
	const char blank = *end;

	*end = '\0';
	const bool is_kept = keeps_hash && keeps_hash(start, at);
	*end = blank;
	return !is_kept;
}

/* A quote opens only at the start of a word or a filter's operand, so a path may contain one. */
static char *cut_command(char *start, char **rest, hash_test *keeps_hash)
{
	char *at = start, *end = start;
	bool word_starts = true, operand_starts = true;

	while (*at && *at != ';' &&
	       !(*at == '#' && word_starts && starts_comment(start, end, at, keeps_hash))) {
		const size_t blank = blank_length(at);
		const char *closing = operand_starts ? closing_quote(at) : NULL;

		word_starts = blank;
		operand_starts = blank || *at == '=' || *at == '~';
		at += closing ? (size_t)(closing - at) + 1 : blank ? blank : 1;
		if (!blank)
			end = at;
	}
	*rest = *at == ';' ? at + 1 : end;
	*end = '\0';
	return start;
}

char *line_next_command(char **rest, hash_test *keeps_hash)
{
	char *at = skip_blanks(*rest);

	while (*at == ';')
		at = skip_blanks(at + 1);
	return *at && *at != '#' ? cut_command(at, rest, keeps_hash) : NULL;
}

char *command_next_word(char **rest)
{
	char *word = *rest, *end = word;

	while (*end && !blank_length(end))
		end++;
	*rest = skip_blanks(end);
	*end = '\0';
	return word;
}

char *argument_unquote(char *argument)
{
	const char *closing = closing_quote(argument);
	const bool escapes = *argument == '"';
	char *out = argument;

	if (!closing || closing[1])
		return argument;
	for (const char *at = argument + 1; at < closing; at++) {
		/* Any other backslash stands for itself, as in systemd's a\x2db.service. */
		if (escapes && *at == '\\' && strchr("\\\"n", at[1]))
			*out++ = (char)(*++at == 'n' ? '\n' : *at);
		else
			*out++ = *at;
	}
	*out = '\0';
	return argument;
}

static bool needs_quotes(const char *argument)
{
	const size_t length = strlen(argument);

	if (length == 0 || strpbrk(argument, ";#\n") || strstr(argument, NO_BREAK_SPACE) ||
	    strchr(" \t\"'", argument[0]) || strchr(" \t", argument[length - 1]))
		return true;
	/* A filter's paired quotes can stay. A lone quote could pair with one later on the line. */
	for (const char *at = argument; (at = strpbrk(at, "\"'")); at++)
		if (!strchr(" =~", at[-1]) || !(at = closing_quote(at)))
			return true;
	return false;
}

void argument_quote(struct text *out, const char *argument)
{
	(needs_quotes(argument) ? argument_quote_always : text_add)(out, argument);
}

void argument_quote_always(struct text *out, const char *argument)
{
	text_add(out, "\"");
	for (const char *at = argument; *at; at++) {
		if (strchr("\\\"\n", *at))
			text_add(out, "\\");
		text_append(out, *at == '\n' ? "n" : at, 1);
	}
	text_add(out, "\"");
}

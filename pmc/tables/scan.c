#include "pmc/tables/scan.h"

#include "pmc/tables/tables.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>

enum {
	MAX_NESTING = 8
};

struct table_scanner {
	const char *at, *end;
	unsigned line;
};

static int fail_expected(const struct table_scanner *scanner, const char *what, struct error *err)
{
	return fail(err, EINVAL, "line %u: %s expected%s", scanner->line, what,
		    scanner->at == scanner->end ? ", but the file ends" : "");
}

static inline char next_token(struct table_scanner *scanner)
{
	static const char indent[8] = "        ";
	const char *at = scanner->at;

	for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++) {
		if (*at != '\n')
			continue;
		scanner->line++;
		if (scanner->end - at > (ptrdiff_t)sizeof(indent) &&
		    memcmp(at + 1, indent, sizeof(indent)) == 0)
			at += sizeof(indent);
	}
	scanner->at = at;
	return *at;
}

static inline bool is_escaped(const char *quote)
{
	bool escaped = false;

	while (*--quote == '\\')
		escaped = !escaped;
	return escaped;
}

/*
 * Moves from a string's opening quotation mark to just after its closing one. If that is missing,
 * the next string's opening one is taken for it, and a letter follows.
 */
static inline bool skip_string(struct table_scanner *scanner)
{
	const char *at = scanner->at;

	do
		at = memchr(at + 1, '"', (size_t)(scanner->end - at - 1));
	while (at && is_escaped(at));
	scanner->at = at ? at + 1 : scanner->end;
	return at && !isalnum((unsigned char)at[1]);
}

static inline bool is_key(const char *string, size_t length, const char *key)
{
	return length == strlen(key) && memcmp(string, key, strlen(key)) == 0;
}

static enum name_key key_of(const char *string, size_t length)
{
	return is_key(string, length, "EventName")	? KEY_EVENT
	       : is_key(string, length, "MetricName")	? KEY_METRIC
	       : is_key(string, length, "ArchStdEvent") ? KEY_STANDARD
							: KEY_NONE;
}

static int scan_object(struct table_scanner *scanner, struct scanned_entry *entry,
		       struct error *err)
{
	enum name_key key = KEY_NONE; /* of the value that comes next */
	unsigned depth = 0;

	do {
		const char token = next_token(scanner);
		const char *string = scanner->at + 1;

		if (token == '\0')
			return fail_expected(scanner, "'}'", err);
		if (token != '"') {
			depth += token == '{' || token == '[';
			depth -= token == '}' || token == ']';
			key = token == ':' ? key : KEY_NONE;
			scanner->at++;
			continue;
		}
		if (!skip_string(scanner))
			return fail_expected(scanner, "'\"'", err);
		const size_t length = (size_t)(scanner->at - 1 - string);
		if (key != KEY_NONE && key >= entry->key) {
			entry->key = key;
			entry->name = string;
			entry->name_length = length;
		}
		key = depth == 1 && key == KEY_NONE ? key_of(string, length) : KEY_NONE;
		/* Nearly every value is a string of no interest, so it is skipped at once. */
		if (key == KEY_NONE && scanner->at[0] == ':' && scanner->at[1] == ' ' &&
		    scanner->at[2] == '"') {
			scanner->at += 2;
			if (!skip_string(scanner))
				return fail_expected(scanner, "'\"'", err);
			scanner->at += *scanner->at == ',';
		}
	} while (depth > 0 && depth <= MAX_NESTING);
	return depth == 0 ? 0
			  : fail(err, E2BIG, "line %u: an entry nests at most %d deep",
				 scanner->line, MAX_NESTING);
}

int scan_table(const char *text, size_t length, scan_visitor *visit, void *context,
	       struct error *err)
{
	const char *after_mark = skip_prefix(text, "\xef\xbb\xbf");
	struct table_scanner scanner = { after_mark ? after_mark : text, text + length, 1 };

	if (next_token(&scanner) != '[')
		return fail_expected(&scanner, "'['", err);
	scanner.at++;
	while (next_token(&scanner) != ']') {
		const char *start = scanner.at;
		struct scanned_entry entry = { (size_t)(start - text), .line = scanner.line };

		if (*start != '{')
			return fail_expected(&scanner, "'{'", err);
		if (scan_object(&scanner, &entry, err) < 0)
			return -1;
		entry.length = (size_t)(scanner.at - start);
		if (entry.length > MAX_TABLE_ENTRY_BYTES)
			return fail(err, E2BIG, "line %u: an entry is at most %d bytes", entry.line,
				    MAX_TABLE_ENTRY_BYTES);
		if (entry.key != KEY_NONE && visit(&entry, context, err) < 0)
			return -1;
		if (next_token(&scanner) == ',')
			scanner.at++;
		else if (*scanner.at != ']')
			return fail_expected(&scanner, "',' or ']'", err);
	}
	scanner.at++;
	next_token(&scanner);
	return scanner.at == scanner.end ? 0 : fail_expected(&scanner, "the end of the file", err);
}

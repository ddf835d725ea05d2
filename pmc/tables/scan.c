#include "pmc/tables/scan.h"

#include "pmc/tables/tables.h"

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

static char next_token(struct table_scanner *scanner)
{
	const char *at = scanner->at;

	for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++)
		scanner->line += *at == '\n';
	scanner->at = at;
	return *at;
}

/* Moves from a string's opening quotation mark to just after its closing one. */
static bool skip_string(struct table_scanner *scanner)
{
	const char *at = scanner->at + 1;

	while (*(at += strcspn(at, "\"\\\n")) == '\\' && at[1])
		at += 2;
	scanner->at = at + (*at == '"');
	return *at == '"';
}

static enum name_key key_of(const char *string, size_t length)
{
	static const char *const keys[] = {
		[KEY_STANDARD] = "ArchStdEvent",
		[KEY_METRIC] = "MetricName",
		[KEY_EVENT] = "EventName",
	};

	for (enum name_key key = KEY_STANDARD; key <= KEY_EVENT; key++)
		if (strlen(keys[key]) == length && memcmp(string, keys[key], length) == 0)
			return key;
	return KEY_NONE;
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

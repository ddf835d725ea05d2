#pragma once

/*
 * Finds the bounds and the name of each entry in a table, without parsing it. A model has up to
 * 2.6 MB of JSON, and parsing all of that for one name would take several times as long as perf.
 */

#include "pmc/base/error.h"

/* In rising order of precedence, for an entry that has several. */
enum name_key {
	KEY_NONE,
	KEY_STANDARD, /* ArchStdEvent */
	KEY_METRIC,
	KEY_EVENT,
};

struct scanned_entry {
	size_t offset, length;
	unsigned line;
	enum name_key key;
	const char *name; /* in the text, and so not terminated */
	size_t name_length;
};

typedef int scan_visitor(const struct scanned_entry *entry, void *context, struct error *err);

/* Visits the objects of a JSON array that have a name. text[length] must be NUL. */
int scan_table(const char *text, size_t length, scan_visitor *visit, void *context,
	       struct error *err);

#pragma once

/*
 * Writes a table as text, JSON or CSV. One function declares the columns: it calls a cell function
 * for each, with the column's name, its least width as text and the row's value.
 */

#include "pmc/base/text.h"

enum table_format {
	FORMAT_TEXT,
	FORMAT_JSON, /* one object on each line, and no header */
	FORMAT_CSV,  /* RFC 4180 */
	FORMAT_COUNT,
};

struct table {
	void (*columns)(struct table *table, const void *row);
	struct text *out;
	enum table_format format;

	bool in_header;
	unsigned column;
	/* Of the previous cell, which is padded when the next begins. */
	size_t cell_start, cell_width;
};

/* `blank` is a row that `columns` can be run on. Its values are not used. */
void table_header(struct table *table, const void *blank);
void table_row(struct table *table, const void *row);

/* What becomes of a blank in a string in FORMAT_TEXT, where blanks separate the columns. */
enum table_blanks {
	BLANKS_KEPT, /* for the last column, and for strings that have none */
	BLANKS_TO_UNDERSCORES,
	BLANKS_ESCAPED,
};

/* NULL or an empty string is no value. */
void table_string(struct table *table, const char *name, size_t width, const char *string,
		  enum table_blanks blanks);
void table_integer(struct table *table, const char *name, size_t width, bool known,
		   uint64_t number);
/* `number` is in units of the last of its `decimals`, of which there are at most 9. */
void table_fixed(struct table *table, const char *name, size_t width, bool known, uint64_t number,
		 unsigned decimals);
/* Begins a cell for a number in some other notation. Returns whether to append that to `out`. */
bool table_number(struct table *table, const char *name, size_t width, bool known);

/* Appends a column's name that a user chose, escaped so that the cell functions can take it. */
void table_heading(struct text *out, enum table_format format, const char *name);

/* Escapes a string for double quotes in JSON or Prometheus. Unprintable bytes become \\xNN. */
void string_escape(struct text *out, const char *string);

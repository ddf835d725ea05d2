#pragma once

/* A snapshot of a keyer's rows, with their keys as text. */

#include "pmc/keyed/keyer.h"
#include "pmc/keyed/keys.h"

#define OTHER_KEY "(other)"

enum {
	MAX_KEY_COLUMNS = MAX_BY_KEYS + 1
};

struct key_column {
	struct key key; /* the comm that pid and tid bring is a key here */
	bool is_number;
};

struct key_row {
	/*
	 * A string for each key column, one after another. They are printable UTF-8, and differ if
	 * the keys do. In (other) each is OTHER_KEY.
	 */
	const char *texts;
	size_t texts_size;
	uint64_t *values;
	uint64_t start_ns; /* of the thread or process, which tells reused ids apart */
	bool is_other;
};

struct key_rows {
	struct key_column columns[MAX_KEY_COLUMNS];
	size_t column_count;
	/* The index of each slot's value. A wait's hits follow it. */
	unsigned value_of[MAX_SLOTS];
	uint64_t loaded[MAX_SLOTS]; /* counts that were written, and that no row includes */
	size_t value_count;
	struct key_row *list; /* unsorted, but the last is (other), even if it is all zeroes */
	size_t count;
	struct text texts;
	uint64_t *values;
};

/* As of the last read of the keyer's counters. `rows` needs key_rows_free whatever the result. */
int key_rows_read(struct key_rows *rows, struct keyer *keyer, struct error *err);
void key_rows_free(struct key_rows *rows);

static inline const char *next_text(const char *text)
{
	return text + strlen(text) + 1;
}

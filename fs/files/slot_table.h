#pragma once

/* Tables have one header line and blank-separated columns, with - for none and free text last. */

#include "pmc/bank/bank.h"

/* Adds one word, padded to `width` and followed by a blank. Blanks within it become _. */
void table_cell(struct text *out, const char *word, size_t width);

/* Adds the reasons, joined by commas. */
void doubts_print(struct text *out, unsigned doubts);

/* The columns that only some tables of slots have. */
enum extra_columns {
	COLUMN_CPU = 1,
	COLUMN_TIME = 2, /* and delta */
};

struct row_extras {
	enum extra_columns columns;
	uint64_t time_ns;
	const struct tally *earlier; /* what delta is from; NULL for none */
};

void table_header(struct text *out, enum extra_columns columns);
void table_row(struct text *out, const struct bank *bank, const struct tally *row,
	       const struct row_extras *extras);
void table_rows(struct text *out, const struct bank *bank, const struct tallies *tallies,
		enum extra_columns columns);

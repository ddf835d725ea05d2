#pragma once

/* The table of slots that stat, percpu, watch and wait share. */

#include "fs/format/table.h"
#include "fs/tree/file.h"

enum slot_columns {
	COLUMNS_USUAL,
	COLUMNS_WITH_CPU,
	COLUMNS_WITH_TIME, /* and delta */
};

struct slot_table {
	struct table table;
	enum slot_columns columns;
	uint64_t time_ns;
	const struct count_marks *since; /* the start of the interval, or NULL */
};

struct slot_table slot_table_for(struct text *out, enum table_format format,
				 enum slot_columns columns);
void slot_table_header(struct slot_table *table);
void slot_table_rows(struct slot_table *table, const struct tallies *tallies);
/* The slots' rows, and then the metrics'. */
int slot_table_all_rows(struct slot_table *table, const struct tallies *tallies, struct error *err);

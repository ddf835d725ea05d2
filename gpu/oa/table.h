#pragma once

/* The rows of the file `oa`: every metric of the chosen set, over time. */

#include "gpu/oa/arithmetic.h"
#include "gpu/oa/oa.h"

enum {
	OA_MAX_WAITING_ROWS = 4096
};

/* One context's time on the GPU. Rows from a live card also end at each interval. */
struct oa_row {
	uint64_t time_ns; /* from the start of the first row to that of this one */
	uint64_t lost;	  /* loss records, plus rows dropped for a slow reader */
	uint32_t context;
	/* One per column, valid until the next row. NULL for a gap, which has no context either. */
	const struct oa_number *values;
};

enum oa_progress {
	OA_FAILED = -1,
	OA_ROW,
	OA_LATER,
	OA_ENDED, /* the recording is over, or another set has been chosen */
};

/* Each reader has its own table, which keeps the stream open until it is closed. */
struct oa_table *oa_table_open(struct oa_unit *unit, struct error *err);
void oa_table_close(struct oa_table *table);
size_t oa_table_width(const struct oa_table *table);
const char *oa_table_column(const struct oa_table *table, size_t column);
/* With OA_LATER, `again_ns` is when to ask again. */
enum oa_progress oa_table_next(struct oa_table *table, struct oa_row *row, uint64_t *again_ns,
			       struct error *err);

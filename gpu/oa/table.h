#pragma once

/* Every metric of the chosen set, as time goes by. */

#include "gpu/oa/arithmetic.h"
#include "gpu/oa/oa.h"

enum {
	OA_MAX_WAITING_ROWS = 4096
};

/* One context's turn on the GPU. A card's rows are also cut at each interval. */
struct oa_row {
	uint64_t time_ns; /* from the start of the first row to that of this one */
	uint64_t lost; /* how often reports were lost, plus rows that the reader was too slow for */
	uint32_t context;
	/* One for each column, until the next row. NULL for a gap, which has no context either. */
	const struct oa_number *values;
};

enum oa_progress {
	OA_FAILED = -1,
	OA_ROW,
	OA_LATER,
	OA_ENDED, /* the recording is over, or another set has been chosen */
};

/* One reader's rows. It keeps a card sampling until it is closed. */
struct oa_table *oa_table_open(struct oa_unit *unit, struct error *err);
void oa_table_close(struct oa_table *table);
size_t oa_table_width(const struct oa_table *table);
const char *oa_table_column(const struct oa_table *table, size_t column);
/* With OA_LATER, `again_ns` is when to ask again. */
enum oa_progress oa_table_next(struct oa_table *table, struct oa_row *row, uint64_t *again_ns,
			       struct error *err);

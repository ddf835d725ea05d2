/* `metricsets` and `oa`, in the bank of an Intel GPU. */

#include "fs/files/files.h"
#include "fs/format/table.h"
#include "gpu/gpu.h"
#include "gpu/oa/table.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
	PULL_BYTES = 64 << 10
};

struct oa_reader {
	struct table table;
	struct oa_table *rows;
	bool has_header;
};

static struct oa_unit *unit_of(const struct bank *bank)
{
	return gpu_oa_unit(bank_source(bank));
}

static bool has_unit(const struct bank *bank)
{
	return unit_of(bank) || bank_source(bank) == &unknown_card;
}

static void set_columns(struct table *table, const void *row)
{
	const struct oa_set_listing *set = row;

	table_string(table, "name", 24, set->name, BLANKS_KEPT);
	table_string(table, "chosen", 6, set->chosen ? "yes" : "no", BLANKS_KEPT);
	table_string(table, "uuid", 36, set->uuid, BLANKS_KEPT);
	table_string(table, "description", 0, set->description, BLANKS_KEPT);
}

static void print_set(const struct oa_set_listing *set, void *table)
{
	table_row(table, set);
}

/* A file may be open from before a handover at which the unit could not be made again. */
static int check_unit(const struct view *view, struct error *err)
{
	return unit_of(view->bank) ? 0 : fail(err, ENODEV, "this card no longer has an OA unit");
}

static int metricsets_show(const struct view *view, struct text *out, struct error *err)
{
	struct table table = { set_columns, .out = out };

	if (check_unit(view, err) < 0)
		return -1;
	table_header(&table, &(struct oa_set_listing){ 0 });
	return oa_list_sets(unit_of(view->bank), print_set, &table, err);
}

static void *reader_open(const struct view *view, struct error *err)
{
	struct oa_reader *reader =
		check_unit(view, err) < 0 ? NULL : allocate(sizeof(*reader), err);

	if (!reader)
		return NULL;
	reader->rows = oa_table_open(unit_of(view->bank), err);
	if (reader->rows)
		return reader;
	free(reader);
	return NULL;
}

/* Equivalent to "%.6f", which would take most of a row's time. Near-ties are left to printf. */
static void real_cell(struct table *table, const char *name, double number)
{
	const double rounded = number > 0 && number < 1e6 ? number * 1e6 + 0.5 : 0;
	const double excess = rounded - (double)(uint64_t)rounded;

	if (excess >= 0.001 && excess <= 0.999)
		table_fixed(table, name, 0, true, (uint64_t)rounded, 6);
	else if (table_number(table, name, 0, true))
		text_printf(table->out, "%.6f", number);
}

static void oa_columns(struct table *table, const void *data)
{
	const struct oa_table *rows = CONTAINER_OF(table, struct oa_reader, table)->rows;
	const struct oa_row *row = data;
	const size_t width = oa_table_width(rows);

	table_fixed(table, "time", 0, true, row->time_ns / NS_PER_US, 6);
	if (table_number(table, "context", 0, row->values))
		text_printf(table->out, "0x%" PRIx32, row->context);
	table_integer(table, "lost", 0, true, row->lost);
	for (size_t i = 0; i < width; i++) {
		const struct oa_number *value = row->values ? &row->values[i] : NULL;

		if (value && value->is_real)
			real_cell(table, oa_table_column(rows, i), value->real);
		else
			table_integer(table, oa_table_column(rows, i), 0, value,
				      value ? (uint64_t)value->integer : 0);
	}
}

static int reader_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct oa_reader *reader = state;
	const size_t before = out->length;
	enum oa_progress progress = OA_ROW;
	struct oa_row row = { 0 };

	reader->table = (struct table){ oa_columns, .out = out };
	if (!reader->has_header)
		table_header(&reader->table, &row);
	reader->has_header = true;
	while (out->length - before < PULL_BYTES && !out->failed &&
	       (progress = oa_table_next(reader->rows, &row, again_ns, err)) == OA_ROW)
		table_row(&reader->table, &row);
	/* Deliver the rows before a failure. The next pull fails again, and reports it. */
	if (progress == OA_FAILED && out->length == before)
		return -1;
	return progress == OA_ENDED;
}

static void reader_close(void *state)
{
	struct oa_reader *reader = state;

	oa_table_close(reader->rows);
	free(reader);
}

static const struct stream_type oa_stream = { reader_open, reader_pull, reader_close, NULL };

const struct file_type metricsets_file = {
	.name = "metricsets",
	.class = FILE_DESCRIPTION,
	.present = has_unit,
	.show = metricsets_show,
};

const struct file_type oa_file = {
	.name = "oa",
	.class = FILE_COUNTS,
	.present = has_unit,
	.stream = &oa_stream,
};

/* `metricsets` and `oa`, in the bank of an Intel GPU. */

#include "fs/files/files.h"
#include "gpu/gpu.h"
#include "gpu/oa/table.h"
#include "pmc/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
	PULL_BYTES = 64 << 10
};

struct oa_reader {
	struct oa_table *table;
	bool has_header;
};

static struct oa_unit *unit_of(const struct bank *bank)
{
	return gpu_oa_unit(bank_source(bank));
}

static bool has_unit(const struct bank *bank)
{
	return unit_of(bank) != NULL;
}

static void add_set(const struct oa_set_listing *set, void *context)
{
	struct text *out = context;

	text_printf(out, "%-24s %-6s %s ", set->name, set->chosen ? "yes" : "no", set->uuid);
	text_add_printable(out, *set->description ? set->description : "-");
	text_add(out, "\n");
}

static int metricsets_show(const struct view *view, struct text *out, struct error *err)
{
	text_printf(out, "%-24s %-6s %-36s %s\n", "name", "chosen", "uuid", "description");
	return oa_list_sets(unit_of(view->bank), add_set, out, err);
}

static void *reader_open(const struct view *view, struct error *err)
{
	struct oa_reader *reader = allocate(sizeof(*reader), err);

	if (!reader)
		return NULL;
	reader->table = oa_table_open(unit_of(view->bank), err);
	if (reader->table)
		return reader;
	free(reader);
	return NULL;
}

static void add_header(const struct oa_table *table, struct text *out)
{
	text_add(out, "time context lost");
	for (size_t i = 0; i < oa_table_width(table); i++)
		text_printf(out, " %s", oa_table_column(table, i));
	text_add(out, "\n");
}

/* The same as "%.6f", which would take most of a row's time. Near ties are left to that. */
static void add_fraction(struct text *out, double number)
{
	const bool small = number > 0 && number < 1e6;
	const double rounded = small ? number * 1e6 + 0.5 : 0;
	uint64_t millionths = (uint64_t)rounded;
	const double excess = rounded - (double)millionths;
	char decimals[7] = ".";

	if (excess < 0.001 || excess > 0.999) {
		text_printf(out, "%.6f", number);
		return;
	}
	for (size_t i = 6; i > 0; i--, millionths /= 10)
		decimals[i] = (char)('0' + millionths % 10);
	text_add_decimal(out, millionths);
	text_append(out, decimals, sizeof(decimals));
}

static void add_row(const struct oa_row *row, size_t width, struct text *out)
{
	text_printf(out, "%" PRIu64 ".%06" PRIu64, row->time_ns / NS_PER_S,
		    row->time_ns % NS_PER_S / NS_PER_US);
	if (row->values)
		text_printf(out, " 0x%" PRIx32 " ", row->context);
	else
		text_add(out, " - ");
	text_add_decimal(out, row->lost);
	for (size_t i = 0; i < width; i++) {
		text_append(out, " ", 1);
		if (!row->values)
			text_add(out, "-");
		else if (row->values[i].is_real)
			add_fraction(out, row->values[i].real);
		else
			text_add_decimal(out, (uint64_t)row->values[i].integer);
	}
	text_add(out, "\n");
}

static int reader_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct oa_reader *reader = state;
	const size_t before = out->length;
	enum oa_progress progress = OA_ROW;
	struct oa_row row;

	if (!reader->has_header)
		add_header(reader->table, out);
	reader->has_header = true;
	while (out->length - before < PULL_BYTES && !out->failed &&
	       (progress = oa_table_next(reader->table, &row, again_ns, err)) == OA_ROW)
		add_row(&row, oa_table_width(reader->table), out);
	/* The rows before a failure are good, and the next pull will meet it again. */
	if (progress == OA_FAILED && out->length == before)
		return -1;
	return progress == OA_ENDED;
}

static void reader_close(void *state)
{
	struct oa_reader *reader = state;

	oa_table_close(reader->table);
	free(reader);
}

static const struct stream_type oa_stream = { reader_open, reader_pull, reader_close };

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

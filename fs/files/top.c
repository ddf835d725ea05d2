/* `top`: a row for each key of `by`. */

#include "pmc/bank/top.h"

#include "fs/files/files.h"
#include "fs/format/amounts.h"
#include "pmc/base/array.h"

#include <math.h>
#include <sys/param.h>

enum {
	NUMBER_WIDTH = 12,
	MAX_KEY_WIDTH = 47,
};

struct top_table {
	struct table table;
	const struct top *top;
	struct text headings; /* one string after another, ready to print */
	size_t key_widths[MAX_KEY_COLUMNS];
};

static void key_cell(struct table *table, const char *heading, size_t width,
		     const struct key_column *column, const struct key_row *row, const char *text)
{
	if (!column->is_number || row->is_other)
		table_string(table, heading, width, text, BLANKS_ESCAPED);
	else if (table_number(table, heading, width, true))
		text_add(table->out, text);
}

static void top_columns(struct table *table, const void *data)
{
	const struct top_table *self = CONTAINER_OF(table, struct top_table, table);
	const struct top *top = self->top;
	const struct key_row *row = data;
	const char *heading = self->headings.data, *text = row->texts;
	const bool has_values = !table->in_header;

	for (size_t i = 0; i < top->rows.column_count; i++, heading = next_text(heading)) {
		key_cell(table, heading, self->key_widths[i], &top->rows.columns[i], row, text);
		text = has_values ? next_text(text) : text;
	}
	for (size_t i = 0; i < top->tallies->count; i++, heading = next_text(heading)) {
		const struct tally *slot = &top->tallies->rows[i];

		table_integer(table, heading, NUMBER_WIDTH, slot->known,
			      has_values ? top_count(top, row, slot) : 0);
		if (top->rows.column_count && event_wait(slot->event)) {
			heading = next_text(heading);
			table_integer(table, heading, NUMBER_WIDTH, slot->known,
				      has_values ? top_hits(top, row, slot) : 0);
		}
	}
	for (size_t i = 0; i < top->metric_count; i++, heading = next_text(heading))
		if (table_number(table, heading, NUMBER_WIDTH,
				 has_values && !isnan(top_metric(top, row, i))))
			real_print(table->out, top_metric(top, row, i));
}

static bool is_taken(const struct text *names, const char *name)
{
	for (const char *at = names->data; at && at < names->data + names->length;
	     at = next_text(at))
		if (strcmp(at, name) == 0)
			return true;
	return false;
}

/* No two columns have one name, or a JSON object would lose a member. */
static void add_name(struct text *names, const char *name, const char *suffix)
{
	struct text unique = { 0 };

	text_printf(&unique, "%s%s", name, suffix);
	while (!unique.failed && is_taken(names, unique.data))
		text_add(&unique, "_");
	text_slice(names, &unique, 0, SIZE_MAX);
	text_append(names, "", 1);
	text_free(&unique);
}

static void make_headings(struct top_table *table)
{
	const struct top *top = table->top;
	struct text names = { 0 };
	char number[SLOT_NAME_SIZE];

	for (size_t i = 0; i < top->rows.column_count; i++)
		add_name(&names, top->rows.columns[i].key.text, "");
	for (size_t i = 0; i < top->tallies->count; i++) {
		const struct tally *slot = &top->tallies->rows[i];
		const char *name = slot->name && !is_taken(&names, slot->name)
					   ? slot->name
					   : slot_name(slot->slot, number);

		add_name(&names, name, "");
		if (top->rows.column_count && event_wait(slot->event))
			add_name(&names, name, "_hits");
	}
	for (size_t i = 0; i < top->metric_count; i++)
		add_name(&names, top->tallies->metrics->metrics[i].name, "");
	for (const char *at = names.data; !names.failed && at && at < names.data + names.length;
	     at = next_text(at)) {
		table_heading(&table->headings, table->table.format, at);
		text_append(&table->headings, "", 1);
	}
	table->headings.failed |= names.failed;
	text_free(&names);
}

static void measure_keys(struct top_table *table)
{
	const struct key_rows *rows = &table->top->rows;

	for (size_t i = 0; i < rows->column_count; i++)
		table->key_widths[i] = MIN(strlen(rows->columns[i].key.text), MAX_KEY_WIDTH);
	for (const struct key_row *row = rows->list; row && row < rows->list + rows->count; row++) {
		const char *text = row->texts;

		for (size_t i = 0; i < rows->column_count; i++, text = next_text(text))
			table->key_widths[i] =
				MAX(table->key_widths[i], strnlen(text, MAX_KEY_WIDTH));
	}
}

static void print_top(const struct top *top, enum table_format format, struct text *out)
{
	struct top_table table = { { top_columns, out, .format = format }, .top = top };

	make_headings(&table);
	measure_keys(&table);
	out->failed |= table.headings.failed;
	if (table.headings.length && !out->failed) {
		table_header(&table.table, &(struct key_row){ .texts = "" });
		for (size_t i = 0; i < top->rows.count; i++)
			table_row(&table.table, &top->rows.list[i]);
	}
	text_free(&table.headings);
}

static int top_show(const struct view *view, struct text *out, struct error *err)
{
	struct tallies tallies;
	struct top top;

	if (bank_tally(view->bank, &tallies, err) < 0)
		return -1;
	const int result = top_read(&top, &tallies, err);
	if (result == 0)
		print_top(&top, view->format, out);
	top_free(&top);
	tallies_free(&tallies);
	return result;
}

const struct file_type top_file = { "top", FILE_COUNTS, .show = top_show };

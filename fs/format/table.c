#include "fs/format/table.h"

enum {
	MAX_PADDING = 48
};

/* A memcpy of constant size is inlined, so copy the most and then cut the length back. */
static void pad(struct text *out, size_t start, size_t width)
{
	static const char blanks[MAX_PADDING] = "                                                ";
	const size_t used = out->length - start;

	text_append(out, blanks, MAX_PADDING);
	if (out->failed)
		return;
	out->length = start + 1 + (used < width && width < MAX_PADDING ? width : used);
	out->data[out->length] = '\0';
}

bool table_number(struct table *table, const char *name, size_t width, bool known)
{
	if (table->column++ > 0)
		pad(table->out, table->cell_start, table->cell_width);
	table->cell_start = table->out->length;
	table->cell_width = width;
	if (table->in_header || !known)
		text_add(table->out, table->in_header ? name : "-");
	return known && !table->in_header;
}

void table_integer(struct table *table, const char *name, size_t width, bool known, uint64_t number)
{
	if (table_number(table, name, width, known))
		text_add_decimal(table->out, number);
}

void table_fixed(struct table *table, const char *name, size_t width, bool known, uint64_t number,
		 unsigned decimals)
{
	char fraction[] = ".123456789";

	if (!table_number(table, name, width, known))
		return;
	for (unsigned i = decimals; i > 0; i--, number /= 10)
		fraction[i] = (char)('0' + number % 10);
	text_add_decimal(table->out, number);
	text_append(table->out, fraction, 1 + decimals);
}

void table_string(struct table *table, const char *name, size_t width, const char *string,
		  enum table_blanks blanks)
{
	struct text *out = table->out;

	if (!table_number(table, name, width, string && *string))
		return;
	text_add_field(out, string, blanks == BLANKS_ESCAPED ? ' ' : '\0');
	for (size_t i = table->cell_start; blanks == BLANKS_TO_UNDERSCORES && i < out->length; i++)
		if (out->data[i] == ' ')
			out->data[i] = '_';
}

void table_row(struct table *table, const void *row)
{
	table->column = 0;
	table->columns(table, row);
	text_add(table->out, "\n");
}

void table_header(struct table *table, const void *blank)
{
	table->in_header = true;
	table_row(table, blank);
	table->in_header = false;
}

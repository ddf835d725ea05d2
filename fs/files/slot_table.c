#include "fs/files/slot_table.h"

#include <stdio.h>
#include <string.h>

enum {
	NUMBER_WIDTH = 12,
	MAX_PADDING = 48
};

/* Ends the cell that began at `start`. A copy of a fixed size is much the quickest. */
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

/* For words of our own, which need no escaping. */
static void plain_cell(struct text *out, const char *word, size_t width)
{
	const size_t start = out->length;

	text_add(out, word);
	pad(out, start, width);
}

void table_cell(struct text *out, const char *word, size_t width)
{
	const size_t start = out->length;

	text_add_printable(out, word && *word ? word : "-");
	for (size_t i = start; i < out->length; i++)
		if (out->data[i] == ' ')
			out->data[i] = '_';
	pad(out, start, width);
}

/* A count times its scale, in decimal with no exponent. */
static void table_amount(struct text *out, uint64_t count, double scale, bool negative)
{
	if (negative && count)
		text_add(out, "-");
	if (scale == 1) {
		text_add_decimal(out, count);
		return;
	}
	text_printf(out, "%.*f", scale < 1e-6 ? 9 : 6, (double)count * scale);
	if (out->failed)
		return;
	while (out->data[out->length - 1] == '0')
		out->length--;
	out->length -= out->data[out->length - 1] == '.';
	out->data[out->length] = '\0';
}

static void number_cell(struct text *out, bool known, uint64_t count, double scale, size_t width)
{
	const size_t start = out->length;

	if (known)
		table_amount(out, count, scale, false);
	else
		text_add(out, "-");
	pad(out, start, width);
}

/* Rounds down, so that 1.000 means all. */
static void thousandths_cell(struct text *out, uint64_t thousandths, size_t width)
{
	const char fraction[] = { '.', (char)('0' + thousandths / 100 % 10),
				  (char)('0' + thousandths / 10 % 10),
				  (char)('0' + thousandths % 10) };
	const size_t start = out->length;

	text_add_decimal(out, thousandths / 1000);
	text_append(out, fraction, sizeof(fraction));
	pad(out, start, width);
}

/* A count that has been loaded or zeroed since has no delta that is known. */
static void delta_cell(struct text *out, const struct tally *row, const struct tally *earlier)
{
	const size_t start = out->length;

	if (earlier && row->known && earlier->known && earlier->epoch == row->epoch) {
		const bool fell = row->event->flags & EVENT_GAUGE && row->count < earlier->count;

		table_amount(out, fell ? earlier->count - row->count : row->count - earlier->count,
			     row->event->scale, fell);
	} else {
		text_add(out, "-");
	}
	pad(out, start, NUMBER_WIDTH);
}

void doubts_print(struct text *out, unsigned doubts)
{
	for (unsigned doubt = 1; doubt <= doubts; doubt <<= 1) {
		if (!(doubts & doubt))
			continue;
		text_add(out, doubts & (doubt - 1) ? "," : "");
		text_add(out, doubt_name(doubt));
	}
}

static void doubt_cell(struct text *out, unsigned doubts)
{
	const size_t start = out->length;

	doubts_print(out, doubts);
	text_add(out, doubts ? "" : "-");
	pad(out, start, 5);
}

void table_header(struct text *out, enum extra_columns columns)
{
	text_add(out, columns & COLUMN_TIME ? "time     " : "");
	text_add(out, "bank         slot  ");
	text_add(out, columns & COLUMN_CPU ? "cpu  " : "");
	text_add(out, "state   count        value        ");
	text_add(out, columns & COLUMN_TIME ? "delta        " : "");
	text_add(out, "unit   enabled_ns   coverage levels samples lost throttled doubt event\n");
}

void table_row(struct text *out, const struct bank *bank, const struct tally *row,
	       const struct row_extras *extras)
{
	char slot[SLOT_NAME_SIZE];
	const bool sampling = row->sampling && row->cpu == ALL_CPUS;

	slot_name(row->slot, slot);
	if (extras->columns & COLUMN_TIME)
		thousandths_cell(out, extras->time_ns / NS_PER_MS, 8);
	plain_cell(out, bank_name(bank), 12);
	plain_cell(out, slot, 5);
	if (extras->columns & COLUMN_CPU)
		number_cell(out, true, (uint64_t)row->cpu, 1, 4);
	plain_cell(out, state_name(row->state), 7);
	number_cell(out, row->known, row->count, 1, NUMBER_WIDTH);
	number_cell(out, row->known, row->count, row->event->scale, NUMBER_WIDTH);
	if (extras->columns & COLUMN_TIME)
		delta_cell(out, row, extras->earlier);
	table_cell(out, row->event->unit, 6);
	number_cell(out, true, row->enabled_ns, 1, NUMBER_WIDTH);
	if (row->state == STATE_STARVED)
		table_cell(out, NULL, 8);
	else
		thousandths_cell(out, (uint64_t)(row->coverage * 1000), 8);
	plain_cell(out, levels_name(row->levels), 6);
	number_cell(out, sampling, row->samples.samples, 1, 7);
	number_cell(out, sampling, row->samples.lost, 1, 4);
	number_cell(out, sampling, row->samples.throttled, 1, 9);
	doubt_cell(out, row->doubts);
	text_add_printable(out, row->event->name);
	text_add(out, "\n");
}

void table_rows(struct text *out, const struct bank *bank, const struct tallies *tallies,
		enum extra_columns columns)
{
	for (size_t i = 0; i < tallies->count; i++)
		table_row(out, bank, &tallies->rows[i], &(struct row_extras){ .columns = columns });
}

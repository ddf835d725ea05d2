#include "fs/files/slot_table.h"

#include "fs/format/amounts.h"
#include "pmc/bank/evaluate.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

enum {
	NUMBER_WIDTH = 12
};

/* A count times its scale, in decimal with no exponent. */
static void add_scaled(struct text *out, uint64_t count, double scale)
{
	if (scale == 1)
		text_add_decimal(out, count);
	else
		decimal_print(out, (double)count * scale, scale < 1e-6 ? 9 : 6);
}

/* There is no delta across a load or a reset, which change the epoch. */
static void delta_cell(struct table *table, const struct tally *row,
		       const struct count_marks *since)
{
	const struct count_mark *before = since && !row->metric ? &since->slots[row->slot] : NULL;

	if (!table_number(table, "delta", NUMBER_WIDTH,
			  before && before->known && before->epoch == row->epoch && row->known) ||
	    !before)
		return;
	const bool fell = row->event->flags & EVENT_GAUGE && row->count < before->count;
	text_add(table->out, fell ? "-" : "");
	add_scaled(table->out, fell ? before->count - row->count : row->count - before->count,
		   row->event->scale);
}

static void slot_columns(struct table *table, const void *data)
{
	const struct slot_table *slots = CONTAINER_OF(table, struct slot_table, table);
	const struct tally *row = data;
	const bool sampling = row->sampling && row->cpu == ALL_CPUS;
	char slot[SLOT_NAME_SIZE], doubts[DOUBTS_NAME_SIZE];

	if (slots->columns == COLUMNS_WITH_TIME)
		table_fixed(table, "time", 8, true, slots->time_ns / NS_PER_MS, 3);
	table_string(table, "bank", 12, row->bank, BLANKS_KEPT);
	table_string(table, "slot", 5, row->metric ? "metric" : slot_name(row->slot, slot),
		     BLANKS_KEPT);
	if (slots->columns == COLUMNS_WITH_CPU)
		table_integer(table, "cpu", 4, true, (uint64_t)row->cpu);
	table_string(table, "state", 7, state_name(row->state), BLANKS_KEPT);
	table_integer(table, "count", NUMBER_WIDTH, row->known && !row->metric, row->count);
	if (table_number(table, "value", NUMBER_WIDTH, row->known)) {
		if (row->metric)
			real_print(table->out, row->value);
		else
			add_scaled(table->out, row->count, row->event->scale);
	}
	if (slots->columns == COLUMNS_WITH_TIME)
		delta_cell(table, row, slots->since);
	table_string(table, "unit", 6, row->metric ? row->metric->unit : row->event->unit,
		     BLANKS_TO_UNDERSCORES);
	table_integer(table, "enabled_ns", NUMBER_WIDTH, true, row->enabled_ns);
	/* Rounded down, so that 1.000 means all. */
	table_fixed(table, "coverage", 8, row->state != STATE_STARVED,
		    (uint64_t)(row->coverage * 1000), 3);
	table_string(table, "levels", 6, levels_name(row->levels), BLANKS_KEPT);
	table_integer(table, "samples", 7, sampling, row->samples.samples);
	table_integer(table, "lost", 4, sampling, row->samples.lost);
	table_integer(table, "throttled", 9, sampling, row->samples.throttled);
	table_string(table, "doubt", 5, doubts_name(row->doubts, doubts), BLANKS_KEPT);
	table_string(table, "name", 4, row->name, BLANKS_KEPT);
	table_string(table, "event", 0, row->metric ? row->metric->name : row->event->name,
		     BLANKS_KEPT);
}

struct slot_table slot_table_for(struct text *out, enum table_format format,
				 enum slot_columns columns)
{
	return (struct slot_table){ { slot_columns, out, .format = format }, .columns = columns };
}

void slot_table_header(struct slot_table *table)
{
	static struct event no_event;

	table_header(&table->table, &(struct tally){ .event = &no_event });
}

void slot_table_rows(struct slot_table *table, const struct tallies *tallies)
{
	for (size_t i = 0; i < tallies->count; i++)
		table_row(&table->table, &tallies->rows[i]);
}

static void add_metric_rows(const struct metric_set *set, const struct tally *rows, void *table)
{
	for (size_t i = 0; i < set->count; i++)
		table_row(table, &rows[i]);
}

int slot_table_all_rows(struct slot_table *table, const struct tallies *tallies, struct error *err)
{
	slot_table_rows(table, tallies);
	return metrics_evaluate(tallies->metrics, tallies, table->since, add_metric_rows,
				&table->table, err);
}

/* The first rows of `top` in `report`, with bars. */

#include "fs/files/report.h"
#include "pmc/bank/top.h"

#include <stdio.h>
#include <sys/param.h>

enum {
	SHOWN_ROWS = 10,
	SHOWN_BUCKETS = 64,
	BAR_WIDTH = 30,
};

/* A histogram of waits shows how many there were, since the key is already their length. */
static bool shows_hits(const struct top *top)
{
	return top->is_histogram && event_wait(top->tallies->rows->event);
}

static uint64_t value_of(const struct top *top, const struct key_row *row)
{
	return (shows_hits(top) ? top_hits : top_count)(top, row, top->tallies->rows);
}

static void print_bar(struct text *out, const struct top *top, const struct key_row *row,
		      double largest, double total)
{
	const struct tally *slot = top->tallies->rows;
	const bool is_time = !shows_hits(top) && strcmp(slot->event->unit, "ns") == 0;
	const double value = (double)value_of(top, row);
	const char *text = row->texts;
	char digits[32];

	if (is_time)
		snprintf(digits, sizeof(digits), "%.2f", value / 1e6);
	else
		snprintf(digits, sizeof(digits), "%ju", (uintmax_t)value_of(top, row));
	report_value(out, digits, slot->coverage < 1);
	text_printf(out, "%-2s %5.1f%% |", is_time ? "ms" : "", 100 * value / total);
	for (int i = 0; i < BAR_WIDTH; i++)
		text_add(out, i + 0.5 <= BAR_WIDTH * value / largest ? "#" : " ");
	text_add(out, "|");
	for (size_t i = 0; i < (row->is_other ? 1 : top->rows.column_count); i++) {
		text_add(out, " ");
		text_add_field(out, *text ? text : "-", ' ');
		text = next_text(text);
	}
	text_add(out, "\n");
}

static void print_bars(struct text *out, const struct top *top)
{
	const struct key_rows *rows = &top->rows;
	const size_t shown = MIN(rows->count, top->is_histogram ? SHOWN_BUCKETS : SHOWN_ROWS);
	double largest = 1, total = 0;

	for (size_t i = 0; i < rows->count; i++) {
		const double value = (double)value_of(top, &rows->list[i]);

		largest = i < shown ? MAX(largest, value) : largest;
		total += value;
	}
	text_add(out, "\n");
	text_add_printable(out, top->tallies->rows->event->name);
	text_add(out, shows_hits(top) ? " hits by" : " by");
	for (size_t i = 0; i < rows->column_count; i++)
		text_printf(out, "%s%s", i ? ", " : " ", rows->columns[i].key.text);
	text_add(out, ":\n");
	for (size_t i = 0; i < shown; i++)
		print_bar(out, top, &rows->list[i], largest, MAX(total, 1));
	if (shown < rows->count)
		text_printf(out, "top has %zu more.\n", rows->count - shown);
}

int report_top(struct text *out, const struct tallies *tallies, struct error *err)
{
	struct tallies without_metrics = *tallies;
	struct top top;

	without_metrics.metrics = NULL;
	const int result = top_read(&top, &without_metrics, err);
	if (result == 0 && top.rows.count && tallies->rows->known)
		print_bars(out, &top);
	top_free(&top);
	return result;
}

/* The first rows of `top` in `report`, with bars. */

#include "fs/files/report.h"
#include "pmc/bank/top.h"

#include <stdio.h>
#include <stdlib.h>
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

/* With `empty_bucket`, the row's last key is that instead, and its value is 0. */
static void print_bar(struct text *out, const struct top *top, const struct key_row *row,
		      const char *empty_bucket, double largest, double total)
{
	const struct tally *slot = top->tallies->rows;
	const bool is_time = !shows_hits(top) && strcmp(slot->event->unit, "ns") == 0;
	const uint64_t count = empty_bucket ? 0 : value_of(top, row);
	const double value = (double)count;
	const char *text = row->texts;
	char digits[32];

	if (is_time)
		snprintf(digits, sizeof(digits), "%.2f", value / 1e6);
	else
		snprintf(digits, sizeof(digits), "%ju", (uintmax_t)count);
	report_value(out, digits, slot->coverage < 1);
	text_printf(out, "%-2s %5.1f%% |", is_time ? "ms" : "", 100 * value / total);
	for (int i = 0; i < BAR_WIDTH; i++)
		text_add(out, i + 0.5 <= BAR_WIDTH * value / largest ? "#" : " ");
	text_add(out, "|");
	for (size_t i = 0; i < (row->is_other ? 1 : top->rows.column_count); i++) {
		if (empty_bucket && i + 1 == top->rows.column_count)
			text = empty_bucket;
		text_add(out, " ");
		text_add_field(out, *text ? text : "-", ' ');
		text = next_text(text);
	}
	text_add(out, "\n");
}

/* Those between the row and the one before it, if only their last keys differ. */
static void print_empty_buckets(struct text *out, const struct top *top, const struct key_row *row)
{
	const struct key_rows *rows = &top->rows;
	const char *last = row->texts;
	char bucket[24];

	if (row == rows->list || row->is_other ||
	    rows->columns[rows->column_count - 1].key.kind != KEY_LOG2)
		return;
	for (size_t i = 1; i < rows->column_count; i++)
		last = next_text(last);
	const size_t shared = (size_t)(last - row->texts);
	if (row[-1].texts_size <= shared || memcmp(row[-1].texts, row->texts, shared) != 0)
		return;
	const uint64_t from = strtoull(row[-1].texts + shared, NULL, 10);
	const uint64_t to = strtoull(last, NULL, 10);
	for (uint64_t low = from ? 2 * from : 1; low && low < to; low *= 2) {
		snprintf(bucket, sizeof(bucket), "%ju", (uintmax_t)low);
		print_bar(out, top, row, bucket, 1, 1);
	}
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
	for (size_t i = 0; i < shown; i++) {
		print_empty_buckets(out, top, &rows->list[i]);
		print_bar(out, top, &rows->list[i], NULL, largest, MAX(total, 1));
	}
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

/* `report` is for people, so its layout may change; scripts read `stat`. */
#include "fs/files/files.h"
#include "pmc/base/array.h"
#include "pmc/event/figure.h"

#include <stdio.h>
#include <string.h>

enum {
	VALUE_WIDTH = 20,
	MAX_NAME_WIDTH = 40
};

static void print_value(struct text *out, const char *digits, bool estimated)
{
	const size_t whole = strspn(digits, "0123456789");
	char grouped[128];
	size_t length = 0;

	if (estimated)
		grouped[length++] = '~';
	for (size_t i = 0; digits[i] && length < sizeof(grouped) - 2; i++) {
		if (i > 0 && i < whole && (whole - i) % 3 == 0)
			grouped[length++] = ',';
		grouped[length++] = digits[i];
	}
	text_printf(out, "%*.*s ", VALUE_WIDTH, (int)length, grouped);
}

static void print_rate(struct text *out, double rate, const char *unit)
{
	static const char *const prefixes[] = { "", "K", "M", "G", "T" };
	size_t prefix = 0;

	for (; rate >= 1000 && !*unit && prefix + 1 < ARRAY_LEN(prefixes); prefix++)
		rate /= 1000;
	text_printf(out, " %10.3f %s%s/s", rate, prefixes[prefix], unit);
}

static void print_remarks(struct text *out, const struct tally *row)
{
	if (row->levels != LEVEL_BOTH)
		text_printf(out, "  (levels: %s)", levels_name(row->levels));
	if (row->loaded)
		text_add(out, "  (loaded)");
	if (row->outlives_clock)
		text_add(out, "  (with descendants that ran on)");
	if (row->filter)
		text_add(out, "  (filtered)");
	if (row->state != STATE_STARVED && row->coverage < 1)
		text_printf(out, "  (estimate: counted %.1f%% of the time)", row->coverage * 100);
	if (row->sampling)
		text_printf(out, "  (%ju samples, %ju lost)", (uintmax_t)row->samples.samples,
			    (uintmax_t)row->samples.lost);
	if (row->state == STATE_STARVED || row->state == STATE_OFFLINE ||
	    (row->state == STATE_OFF && (row->enabled_ns == 0 || !row->known)))
		text_printf(out, "  (%s)", state_name(row->state));
}

static void print_row(struct text *out, const struct tally *row, size_t name_width)
{
	const bool is_time = strcmp(row->event->unit, "ns") == 0;
	const double scale = row->event->scale * (is_time ? 1e-6 : 1);
	const double value = (double)row->count * scale;
	const char *unit = is_time ? "ms" : row->event->unit;
	char digits[64] = "-";

	if (row->known && scale == 1)
		snprintf(digits, sizeof(digits), "%ju", (uintmax_t)row->count);
	else if (row->known)
		snprintf(digits, sizeof(digits), "%.2f", value);
	print_value(out, digits, row->known && row->coverage < 1);
	text_printf(out, "%-7s ", unit);
	const size_t start = out->length;
	text_add_printable(out, row->event->name);
	if (row->known && row->enabled_ns && !row->loaded && !row->outlives_clock &&
	    !(row->event->flags & EVENT_GAUGE)) {
		const size_t used = out->length - start;

		text_printf(out, "%*s", (int)(used < name_width ? name_width - used : 0), "");
		print_rate(out, value * 1e9 / (double)row->enabled_ns, unit);
	}
	print_remarks(out, row);
	text_add(out, "\n");
}

static void print_figure(const struct figure *figure, void *out)
{
	char digits[64];

	snprintf(digits, sizeof(digits), "%.3f", figure->value);
	print_value(out, digits, figure->estimated);
	text_printf(out, "%-7s %s\n", figure->unit ? figure->unit : "", figure->name);
}

static void print_title(struct text *out, const struct bank *bank, const struct tallies *tallies)
{
	struct text target = { 0 };
	uint64_t enabled_ns = 0;

	for (size_t i = 0; i < tallies->count; i++)
		if (tallies->rows[i].enabled_ns > enabled_ns)
			enabled_ns = tallies->rows[i].enabled_ns;
	target_describe(tallies->target, &target);
	text_printf(out, "%s: ", bank_name(bank));
	text_add_printable(out, target.data ? target.data : "");
	text_printf(out, "%s%senabled for %.6f s\n\n",
		    target_has_ended(tallies->target) ? " (ended)" : "", target.data ? ", " : "",
		    (double)enabled_ns / 1e9);
	out->failed |= target.failed;
	text_free(&target);
}

static int report_show(const struct view *view, struct text *out, struct error *err)
{
	struct text figures = { 0 };
	struct tallies tallies;
	size_t name_width = 0;

	if (bank_tally(view->bank, &tallies, err) < 0)
		return -1;
	print_title(out, view->bank, &tallies);
	for (size_t i = 0; i < tallies.count; i++) {
		const size_t width = strnlen(tallies.rows[i].event->name, MAX_NAME_WIDTH);

		name_width = width > name_width ? width : name_width;
	}
	for (size_t i = 0; i < tallies.count; i++)
		print_row(out, &tallies.rows[i], name_width);
	if (tallies.count == 0)
		text_add(out, "No slot is in use. Write \"preset default; enable\" to ctl.\n");
	for (size_t i = 0; i < tallies.count; i++) {
		struct tally *row = &tallies.rows[i];
		row->known &= !row->loaded;
		row->enabled_ns = row->outlives_clock ? 0 : row->enabled_ns;
	}
	figures_derive(&tallies, print_figure, &figures);
	if (figures.data)
		text_printf(out, "\n%s", figures.data);
	out->failed |= figures.failed;
	text_free(&figures);
	tallies_free(&tallies);
	return 0;
}

const struct file_type report_file = { .name = "report",
				       .class = FILE_COUNTS,
				       .show = report_show };

/* `report` is for people, so its layout may change; scripts read `stat`. */
#include "fs/files/report.h"
#include "fs/files/files.h"
#include "fs/profile/archive.h"
#include "pmc/base/array.h"
#include "pmc/perf/split.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
	VALUE_WIDTH = 20,
	MAX_NAME_WIDTH = 48,
	LOW_SAMPLED_PERCENT = 80,
	LOW_WHOLE_PERCENT = 90,
};

static const struct {
	enum doubt doubt;
	const char *meaning;
} explanations[] = {
	{ DOUBT_SHARED, "the slot took turns on a hardware counter, and its count is scaled up" },
	{ DOUBT_THROTTLED,
	  "the kernel stopped the count when samples came too fast; raise period or lower freq" },
	{ DOUBT_MISSED, "some tasks were not counted, such as a set-id program; target a cgroup" },
	{ DOUBT_LATE, "the cgroup or CPU ran before its counter was open" },
	{ DOUBT_GAP, "for some of the time there was no counter; reset starts a whole count" },
};

void report_value(struct text *out, const char *digits, bool estimated)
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

static void print_rate(struct text *out, double rate, const char *unit, bool estimated)
{
	static const char *const prefixes[] = { "", "K", "M", "G", "T" };
	char digits[32];
	size_t prefix = 0;

	for (; rate >= 1000 && !*unit && prefix + 1 < ARRAY_LEN(prefixes); prefix++)
		rate /= 1000;
	snprintf(digits, sizeof(digits), "%s%.3f", estimated ? "~" : "", rate);
	text_printf(out, " %10s %s%s/s", digits, prefixes[prefix], unit);
}

static void print_remarks(struct text *out, const struct tally *row)
{
	const double thousandths = floor(row->coverage * 1000);
	char doubts[DOUBTS_NAME_SIZE];

	if (row->name)
		text_printf(out, "  (%s)", row->name);
	if (row->levels != LEVEL_BOTH)
		text_printf(out, "  (levels: %s)", levels_name(row->levels));
	if (row->loaded)
		text_add(out, "  (loaded)");
	if (row->outlives_clock && row->known)
		text_add(out, "  (with descendants that ran on)");
	if (row->filter)
		text_add(out, "  (filtered)");
	if (row->state != STATE_STARVED && row->doubts == DOUBT_SHARED)
		text_printf(out, "  (shared: an estimate, counted %.1f%% of the time)",
			    thousandths / 10);
	else if (row->state != STATE_STARVED && row->doubts)
		text_printf(out, "  (%s: coverage %.3f)", doubts_name(row->doubts, doubts),
			    thousandths / 1000);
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
	report_value(out, digits, row->known && row->coverage < 1);
	text_printf(out, "%-7s ", unit);
	const size_t start = out->length;
	text_add_printable(out, row->event->name);
	if (row->known && row->enabled_ns && !row->loaded && !row->outlives_clock &&
	    !(row->event->flags & EVENT_GAUGE)) {
		const size_t used = out->length - start;

		text_printf(out, "%*s", (int)(used < name_width ? name_width - used : 0), "");
		print_rate(out, value * 1e9 / (double)row->enabled_ns, unit, row->coverage < 1);
	}
	print_remarks(out, row);
	text_add(out, "\n");
}

static const char *sampling_remedy(const struct tally *row, const struct target *target)
{
	if (row->partly_sampled)
		return "it also counted without sampling, which takes period or freq";
	if (row->samples.lost && row->samples_cpus)
		return row->lost_to_pause ? "it was paused"
					  : "other tasks' samples share its rings";
	if (row->samples.lost)
		return "raise buffer, or sample less often";
	if (row->samples.throttled)
		return "the kernel throttled them, so raise period or lower freq";
	if (row->event->flags & EVENT_NO_LEVELS && row->excludes_level)
		return "the count is of both levels, and the samples of one";
	if (target->kind == TARGET_PROCESS)
		return "a task that exits within a period has none, so sample more often or target "
		       "a cgroup";
	return "sample more often, or for longer";
}

static void print_sampled_share(struct text *out, const struct tally *row,
				const struct target *target)
{
	char slot[SLOT_NAME_SIZE];

	if (!row->sampling || !row->known || row->loaded || !row->count)
		return;
	const double percent = fmin(100, 100.0 * (double)row->samples.events / (double)row->count);
	text_printf(out, "The samples of %s stand for %.0f%% of its count",
		    slot_name(row->slot, slot), floor(percent));
	if (percent < LOW_SAMPLED_PERCENT)
		text_printf(out, ": %s", sampling_remedy(row, target));
	text_add(out, ".\n");
}

static void print_sampling_notes(struct text *out, const struct tally *row)
{
	char slot[SLOT_NAME_SIZE];

	if (row->has_idle_stack)
		text_printf(out, "%s has stack, but takes no samples without period or freq.\n",
			    slot_name(row->slot, slot));
	if (!row->samples_cpus)
		return;
	text_printf(out, "%s is ", slot_name(row->slot, slot));
	split_explain(out, row->event, row->lost_to_pause);
	text_add(out, ".\n");
}

static void print_whole_stacks(struct text *out, const struct tally *row)
{
	const struct sample_totals *totals = &row->samples;
	const uint64_t whole = totals->unwound - totals->truncated;
	char slot[SLOT_NAME_SIZE];

	if (!totals->unwound && !totals->waiting)
		return;
	text_printf(out, "The stacks of %s are whole in %ju of %ju samples",
		    slot_name(row->slot, slot), (uintmax_t)whole, (uintmax_t)totals->unwound);
	if (totals->waiting)
		text_printf(out, ", and %ju more wait to be unwound", (uintmax_t)totals->waiting);
	if (100 * whole < LOW_WHOLE_PERCENT * totals->unwound)
		text_add(out,
			 ": build the code above [truncated] with unwind tables or frame pointers; "
			 "pmcfs-sampling(7) has the other causes, such as max_stack_bytes");
	text_add(out, ".\n");
}

static void print_expired(struct text *out, struct dir *dir, const struct tally *row)
{
	const uint64_t expired = row->sampling ? archive_expired_samples(dir, row->slot) : 0;
	char slot[SLOT_NAME_SIZE];

	if (expired)
		text_printf(out, "The profiles lack %ju samples of %s, whose periods have gone.\n",
			    (uintmax_t)expired, slot_name(row->slot, slot));
}

static void print_notes(struct text *out, struct dir *dir, const struct tallies *tallies)
{
	unsigned doubts = 0;

	for (size_t i = 0; i < tallies->count; i++) {
		doubts |= tallies->rows[i].state == STATE_STARVED ? 0 : tallies->rows[i].doubts;
		print_sampled_share(out, &tallies->rows[i], tallies->target);
		print_sampling_notes(out, &tallies->rows[i]);
		print_whole_stacks(out, &tallies->rows[i]);
		print_expired(out, dir, &tallies->rows[i]);
	}
	for (size_t i = 0; i < ARRAY_LEN(explanations); i++)
		if (doubts & explanations[i].doubt)
			text_printf(out, "~ %s: %s.\n", doubt_name(explanations[i].doubt),
				    explanations[i].meaning);
}

void report_paragraph(struct text *out, struct text *paragraph)
{
	if (paragraph->length)
		text_printf(out, "\n%s", paragraph->data);
	out->failed |= paragraph->failed;
	text_free(paragraph);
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
	struct text notes = { 0 };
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
	if (tallies.count == 0 && !(tallies.metrics && tallies.metrics->count))
		text_add(out, "No slot is in use. Write \"preset default; enable\" to ctl.\n");
	print_notes(&notes, view->dir, &tallies);
	const int result =
		report_metrics(out, &tallies, err) < 0 ? -1 : report_top(out, &tallies, err);
	report_paragraph(out, &notes);
	tallies_free(&tallies);
	return result;
}

const struct file_type report_file = { .name = "report",
				       .class = FILE_COUNTS,
				       .show = report_show };

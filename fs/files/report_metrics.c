/* The metrics in `report`, with top-down as a tree. */

#include "fs/files/report.h"
#include "pmc/bank/evaluate.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#define SAMPLE_WITH "Sample with: "

enum {
	INDENT = 2,
	FLAG_COLUMN = 36,
};

struct metric_report {
	const struct tallies *tallies;
	struct text text;
	bool any_flag, any_rough;
};

struct metric_tree {
	struct metric_report *report;
	const struct metric_set *set;
	const struct tally *rows;
	const struct derivation *derivation; /* NULL for the bank's own metrics */
};

static void print_value(const struct metric_tree *tree, const struct tally *row)
{
	const double size = fabs(row->value);
	const bool is_rough =
		row->known && tree->set->program.nodes[row->metric->node].traits & TRAIT_ROUGH;
	char digits[64] = "-";

	if (row->known)
		snprintf(digits, sizeof(digits),
			 size >= 1e20 || (size > 0 && size < 0.0005 && !tree->derivation) ? "%.3g"
											  : "%.3f",
			 row->value == 0 ? 0 : row->value);
	tree->report->any_rough |= is_rough;
	report_value(&tree->report->text, digits, row->known && (row->coverage < 1 || is_rough));
}

/* Intel's descriptions name an event to sample, with _PS for its precise form. */
static void print_event_to_sample(struct text *out, const struct table_metric *metric)
{
	const char *at = strstr(metric->description, SAMPLE_WITH);
	char name[MAX_METRIC_NAME + 1];
	struct error ignored;
	size_t length = 0;

	if (!at)
		return;
	at += strlen(SAMPLE_WITH);
	while (isalnum((unsigned char)at[length]) || at[length] == '_' ||
	       (at[length] == '.' && isalnum((unsigned char)at[length + 1])))
		length++;
	if (length > strlen("_PS") && skip_prefix(at + length - strlen("_PS"), "_PS"))
		length -= strlen("_PS");
	snprintf(name, sizeof(name), "%.*s", (int)length, at);
	struct event *event = builtin_lookup(name, &ignored);
	if (event)
		text_printf(out, " sample %s", name);
	event_unref(event);
}

static void print_row(const struct metric_tree *tree, const struct tally *row, int depth)
{
	const struct derivation *derivation = tree->derivation;
	const struct metric *metric = row->metric;
	struct text *out = &tree->report->text;

	print_value(tree, row);
	text_printf(out, "%-7s ", metric->unit);
	const size_t start = out->length;
	text_printf(out, "%*s%s", depth * INDENT, "",
		    derivation ? metric->definition.metric->description : metric->name);
	if (row->known && row->levels != LEVEL_BOTH && row->levels)
		text_printf(out, ", %s only", levels_name(row->levels));
	if (derivation && derivation->core_type)
		text_printf(out, ", on %s", derivation->core_type);
	else if (!derivation && row->known &&
		 tree->set->program.nodes[metric->node].traits & TRAIT_ONE_TYPE)
		text_printf(out, ", on %s",
			    metric->definition.metric && *definition_core_type(metric->definition)
				    ? definition_core_type(metric->definition)
				    : "one type of core");
	if (row->past_threshold) {
		text_printf(out, "%*s <--",
			    (int)fmax(0, FLAG_COLUMN - (double)(out->length - start)), "");
		print_event_to_sample(out, metric->definition.metric);
	} else if (!row->known && metric < tree->set->metrics + tree->set->count) {
		text_printf(out, "  (%s)", row->why_unknown);
	}
	tree->report->any_flag |= row->past_threshold;
	text_add(out, "\n");
}

/* A derived metric is left out if it has no value, or if the bank has it as its own. */
static bool is_shown(const struct metric_tree *tree, const struct tally *row)
{
	const struct metric_set *own = tree->report->tallies->metrics;

	for (size_t i = 0; tree->derivation && own && i < own->count_with_parents; i++)
		if (strcmp(own->metrics[i].name, row->metric->name) == 0)
			return false;
	return !tree->derivation || row->known;
}

static void print_children(const struct metric_tree *tree, int parent, int depth)
{
	for (size_t i = 0; i < tree->set->count_with_parents; i++) {
		if (tree->set->metrics[i].parent != parent)
			continue;
		if (is_shown(tree, &tree->rows[i]))
			print_row(tree, &tree->rows[i], depth);
		print_children(tree, (int)i, depth + 1);
	}
}

static void print_own(const struct metric_set *set, const struct tally *rows, void *report)
{
	print_children(&(struct metric_tree){ report, set, rows, NULL }, -1, 0);
}

static void print_derived(const struct metric_set *set, const struct tally *rows, void *context)
{
	const struct derivation *derivation = context;

	print_children(&(struct metric_tree){ derivation->context, set, rows, derivation }, -1, 0);
}

int report_metrics(struct text *out, const struct tallies *tallies, struct error *err)
{
	struct metric_report report = { .tallies = tallies };
	int result = metrics_evaluate(tallies->metrics, tallies, NULL, print_own, &report, err);

	if (tallies->metrics)
		text_slice(&report.text, &tallies->metrics->left_out, 0, SIZE_MAX);
	report_paragraph(out, &report.text);
	if (result == 0)
		result = metrics_derive(tallies, print_derived, &report, err);
	report_paragraph(out, &report.text);
	if (report.any_flag)
		text_add(&report.text,
			 "<-- is past the metric's threshold, and so worth a closer look.\n");
	if (report.any_rough)
		text_add(&report.text, "~ top-down lacks its corrections here; metric TopdownL1 "
				       "counts their events.\n");
	report_paragraph(out, &report.text);
	return result;
}

/* `metric/NAME` and `metricdesc`. */

#include "fs/files/files.h"
#include "fs/format/amounts.h"
#include "pmc/bank/evaluate.h"
#include "pmc/perf/counter.h"

struct metric_read {
	const struct metric *metric;
	struct tally row;
};

static void take_row(const struct metric_set *set, const struct tally *rows, void *context)
{
	struct metric_read *read = context;

	read->row = rows[read->metric - set->metrics];
}

static int print_metric(const struct view *view, const struct tallies *tallies, struct text *out,
			struct error *err)
{
	struct metric_read read = { .metric = metric_set_find_id(tallies->metrics, view->metric) };

	if (!read.metric)
		return fail(err, ENODEV, "this metric has been dropped");
	if (metrics_evaluate(tallies->metrics, tallies, NULL, take_row, &read, err) < 0)
		return -1;
	if (!read.row.known)
		return fail(err, ENODATA, "%s has no value: %s", read.metric->name,
			    read.row.why_unknown);
	real_print(out, read.row.value);
	text_add(out, "\n");
	return 0;
}

static int metric_show(const struct view *view, struct text *out, struct error *err)
{
	struct tallies tallies;

	if (bank_tally(view->bank, &tallies, err) < 0)
		return -1;
	const int result = print_metric(view, &tallies, out, err);
	tallies_free(&tallies);
	return result;
}

static void metric_columns(struct table *table, const void *row)
{
	const struct table_metric *metric = row;
	double scale;

	table_string(table, "name", 40, metric->name, BLANKS_TO_UNDERSCORES);
	table_string(table, "groups", 24, metric->groups, BLANKS_TO_UNDERSCORES);
	table_string(table, "unit", 7, scale_unit_split(metric->scale_unit, &scale),
		     BLANKS_TO_UNDERSCORES);
	table_string(table, "description", 0, metric->description, BLANKS_KEPT);
}

/* Groups are joined by commas, as `metric` takes them. */
static int describe_metric(struct definition definition, const char *name, void *table,
			   struct error *err)
{
	struct table_metric row = *definition.metric;
	char *groups = strdup(row.groups);

	if (!groups)
		return fail_memory(err);
	for (char *at = groups; (at = strchr(at, ';'));)
		*at = ',';
	row.name = name;
	row.groups = groups;
	table_row(table, &row);
	free(groups);
	return 0;
}

static int metricdesc_show(const struct view *view, struct text *out, struct error *err)
{
	struct table table = { metric_columns, out, .format = view->format };

	table_header(&table, &(struct table_metric){ .scale_unit = "" });
	return metrics_list(&perf_source, describe_metric, &table, err);
}

const struct file_type metric_file = { "", FILE_COUNTS, .show = metric_show, .quick = true,
				       .is_short = true };
const struct file_type metricdesc_file = { .name = "metricdesc", .show = metricdesc_show };

/* metrics.prom: every slot in use and every metric, in Prometheus's text format. */
#include "fs/files/files.h"
#include "fs/files/prom_daemon.h"
#include "fs/files/prom_family.h"
#include "fs/format/table.h"
#include "fs/tree/tree.h"
#include "gpu/gpu.h"
#include "pmc/bank/evaluate.h"
#include "pmc/bank/top.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <math.h>
#include <stdio.h>

/* The format requires a family's lines to be together, so they are collected by family. */
struct scrape {
	struct text lines[FAMILY_COUNT];
	struct text target; /* of the current bank */
	struct text extras; /* a GPU's labels and those of the `label` command, ready to print */
	struct text labels; /* of the current slot */
};

/* To Prometheus an empty label is the same as none. */
static void add_label(struct text *labels, const char *name, const char *value)
{
	if (!value || !*value)
		return;
	text_add(labels, labels->length ? "," : "");
	text_add(labels, name);
	text_add(labels, "=\"");
	string_escape(labels, value);
	text_add(labels, "\"");
}

/* Writes a line up to its value, with one more label than the slot's own. */
static struct text *begin_line(struct scrape *scrape, enum prom_family_id family, const char *label,
			       const char *value)
{
	struct text *out = &scrape->lines[family];

	text_add(out, prom_families[family].name);
	text_add(out, "{");
	text_append(out, scrape->labels.data, scrape->labels.length);
	add_label(out, label, value);
	text_add(out, "} ");
	out->failed |= scrape->labels.failed || scrape->target.failed;
	return out;
}

static void end_line(struct text *out, uint64_t count, double scale)
{
	if (scale == 1)
		text_add_decimal(out, count);
	else
		text_printf(out, "%.15g", (double)count * scale);
	text_add(out, "\n");
}

static void add_line(struct scrape *scrape, enum prom_family_id family, uint64_t count,
		     double scale)
{
	end_line(begin_line(scrape, family, NULL, NULL), count, scale);
}

static void label_row(struct scrape *scrape, const struct tally *row)
{
	struct text *labels = &scrape->labels;
	char slot[SLOT_NAME_SIZE];

	text_clear(labels);
	add_label(labels, "bank", row->bank);
	if (row->metric) {
		add_label(labels, "metric", row->metric->name);
	} else {
		add_label(labels, "slot", slot_name(row->slot, slot));
		add_label(labels, "event", row->event->name);
	}
	add_label(labels, "levels", levels_name(row->levels));
	add_label(labels, "target", scrape->target.data);
	add_label(labels, "filter", row->filter);
	add_label(labels, "name", row->name);
	text_add(labels, scrape->extras.length ? "," : "");
	text_slice(labels, &scrape->extras, 0, SIZE_MAX);
}

static void add_doubts(struct scrape *scrape, enum prom_family_id family, unsigned doubts)
{
	for (unsigned doubt = 1; doubt <= doubts; doubt <<= 1)
		if (doubts & doubt)
			end_line(begin_line(scrape, family, "reason", doubt_name(doubt)), 1, 1);
}

static void add_metrics(const struct metric_set *set, const struct tally *rows, void *scrape)
{
	for (const struct tally *row = rows; row < rows + set->count; row++) {
		if (!row->known)
			continue;
		label_row(scrape, row);
		end_line(begin_line(scrape, FAMILY_METRIC, "unit", row->metric->unit), 1,
			 row->value);
		add_line(scrape, FAMILY_METRIC_COVERAGE, 1, row->coverage);
		add_doubts(scrape, FAMILY_METRIC_DOUBT, row->doubts);
	}
}

/* A series costs node_exporter far more than it costs pmcfs, so a slot has few. */
static void add_slot(struct scrape *scrape, const struct tally *row)
{
	if (row->known) {
		const struct prom_conversion to = prom_family_of(row->event);

		end_line(begin_line(scrape, to.family, "unit", to.unit), row->count, to.scale);
	}
	end_line(begin_line(scrape, FAMILY_STATE, "state", state_name(row->state)), 1, 1);
	if (row->state != STATE_STARVED)
		add_line(scrape, FAMILY_COVERAGE, 1, row->coverage);
	add_doubts(scrape, FAMILY_DOUBT, row->doubts);
	if (row->sampling) {
		add_line(scrape, FAMILY_SAMPLES, row->samples.samples, 1);
		add_line(scrape, FAMILY_LOST, row->samples.lost, 1);
		add_line(scrape, FAMILY_THROTTLES, row->samples.throttled, 1);
	}
}

enum {
	KEY_LABEL_SIZE = MAX_FIELD_NAME + 32
};

/* A key gives way to a label of that name from the `label` command. */
static void name_label(char label[KEY_LABEL_SIZE], const char *kind, const char *field,
		       const char *user_labels)
{
	snprintf(label, KEY_LABEL_SIZE, "%s%s%s", kind, *field ? "_" : "", field);
	for (const char *line = user_labels; *line;) {
		const char *rest = skip_prefix(line, label);
		const bool is_taken = rest && *rest == '=' && strlen(label) + 1 < KEY_LABEL_SIZE;

		if (is_taken)
			memcpy(label + strlen(label), "_", 2);
		line = is_taken ? user_labels : strchr(line, '\n') + 1;
	}
}

/* Appends each row's labels as a string that starts with a comma. */
static void label_keys(struct text *out, const struct key_rows *rows, const char *user_labels)
{
	char labels[MAX_KEY_COLUMNS][KEY_LABEL_SIZE], started[KEY_LABEL_SIZE];

	for (size_t i = 0; i < rows->column_count; i++)
		name_label(labels[i], key_kind_name(rows->columns[i].key.kind),
			   rows->columns[i].key.field, user_labels);
	name_label(started, "started_ns", "", user_labels);
	text_append(out, "", 1);
	for (const struct key_row *row = rows->list; row < rows->list + rows->count; row++) {
		const char *text = row->texts;

		for (size_t i = 0; i < rows->column_count; i++, text = next_text(text))
			add_label(out, labels[i], text);
		if (row->start_ns)
			text_printf(out, ",%s=\"%ju\"", started, (uintmax_t)row->start_ns);
		text_append(out, "", 1);
	}
}

static void add_key_lines(struct scrape *scrape, const struct top *top, const struct tally *column,
			  const char *keys)
{
	label_row(scrape, column);
	const size_t own_length = scrape->labels.length;
	for (const struct key_row *row = top->rows.list; row < top->rows.list + top->rows.count;
	     row++) {
		scrape->labels.length = own_length;
		text_add(&scrape->labels, keys = next_text(keys));
		if (!column->event) {
			const double value = top_metric(
				top, row,
				(size_t)(column->metric - top->tallies->metrics->metrics));

			if (!isnan(value))
				end_line(begin_line(scrape, FAMILY_BY_METRIC, "unit",
						    column->metric->unit),
					 1, value);
			continue;
		}
		const struct prom_conversion to = prom_family_of(column->event);
		if (to.family == FAMILY_SECONDS)
			add_line(scrape, FAMILY_BY_SECONDS, top_count(top, row, column), to.scale);
		else
			end_line(begin_line(scrape, FAMILY_BY_EVENTS, "unit", column->event->unit),
				 top_count(top, row, column), column->event->scale);
		if (event_wait(column->event))
			add_line(scrape, FAMILY_BY_HITS, top_hits(top, row, column), 1);
	}
}

static int add_keys(struct scrape *scrape, const struct tallies *tallies, const char *user_labels,
		    struct error *err)
{
	struct text keys = { 0 };
	struct top top;
	int result = top_read(&top, tallies, err);

	if (result == 0 && top.rows.count)
		label_keys(&keys, &top.rows, user_labels);
	if (keys.failed)
		result = fail_memory(err);
	for (size_t i = 0; result == 0 && top.rows.count && i < tallies->count; i++)
		if (tallies->rows[i].known)
			add_key_lines(scrape, &top, &tallies->rows[i], keys.data);
	for (size_t i = 0; result == 0 && top.rows.count && i < top.metric_count; i++)
		add_key_lines(scrape, &top,
			      &(struct tally){ tallies->bank, .levels = tallies->rows->levels,
					       .metric = &tallies->metrics->metrics[i] },
			      keys.data);
	text_free(&keys);
	top_free(&top);
	return result;
}

static void label_gpu(struct text *labels, struct source *source)
{
	if (!source_is_gpu(source))
		return;
	const struct gpu_identity gpu = gpu_identity(source);
	add_label(labels, "pci_slot", gpu.device.slot);
	add_label(labels, "model", gpu.names.model);
	add_label(labels, "uuid", gpu.names.uuid);
}

static int add_bank(struct bank *bank, void *context, struct error *err)
{
	struct scrape *scrape = context;
	const struct bank_options options = bank_options(bank);
	char labels[sizeof(options.labels)];
	struct count_marks since;
	struct tallies tallies;

	if (bank_tally_recent(bank, &tallies, &since, err) < 0)
		return -1;
	if (tallies.keyer)
		thread_expect_delay();
	text_clear(&scrape->extras);
	label_gpu(&scrape->extras, bank_source(bank));
	for (char *rest = memcpy(labels, options.labels, sizeof(labels)); *rest;) {
		const char *key = strsep(&rest, "=");

		add_label(&scrape->extras, key, strsep(&rest, "\n"));
	}
	text_clear(&scrape->target);
	if (tallies.count || tallies.metrics)
		target_describe(tallies.target, &scrape->target);
	for (size_t i = 0; i < tallies.count; i++) {
		label_row(scrape, &tallies.rows[i]);
		add_slot(scrape, &tallies.rows[i]);
	}
	const int result =
		metrics_evaluate(tallies.metrics, &tallies, &since, add_metrics, scrape, err) < 0
			? -1
			: add_keys(scrape, &tallies, options.labels, err);
	tallies_free(&tallies);
	return result;
}

static void print_family(struct text *out, const struct prom_family *family,
			 const struct text *lines)
{
	out->failed |= lines->failed;
	if (!lines->length)
		return;
	const char *const heading[] = { "# HELP ",    family->name, " ",
					family->help, "\n# TYPE ",  family->name,
					" ",	      family->type, "\n" };
	for (size_t i = 0; i < ARRAY_LEN(heading); i++)
		text_add(out, heading[i]);
	text_append(out, lines->data, lines->length);
}

static int prom_show(const struct view *view, struct text *out, struct error *err)
{
	struct scrape scrape = { 0 };

	(void)view;
	add_label(&scrape.labels, "version", PMCFS_VERSION);
	add_line(&scrape, FAMILY_BUILD, 1, 1);
	prom_add_daemon(scrape.lines);

	const int result = tree_each_bank(add_bank, &scrape, err);
	for (size_t i = 0; i < FAMILY_COUNT; i++) {
		print_family(out, &prom_families[i], &scrape.lines[i]);
		text_free(&scrape.lines[i]);
	}
	text_free(&scrape.target);
	text_free(&scrape.extras);
	text_free(&scrape.labels);
	return result;
}

const struct file_type prom_file = { .name = "metrics.prom",
				     .class = FILE_COUNTS,
				     .always_new = true,
				     .quick = true,
				     .show = prom_show };

/* metrics.prom: every slot in use and every metric, in Prometheus's text format. */
#include "fs/files/files.h"
#include "fs/files/prom_daemon.h"
#include "fs/files/prom_family.h"
#include "fs/format/table.h"
#include "fs/tree/tree.h"
#include "gpu/gpu.h"
#include "pmc/bank/evaluate.h"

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
	struct bank_options options = bank_options(bank);
	struct count_marks since;
	struct tallies tallies;

	if (bank_tally_recent(bank, &tallies, &since, err) < 0)
		return -1;
	text_clear(&scrape->extras);
	label_gpu(&scrape->extras, bank_source(bank));
	for (char *rest = options.labels; *rest;) {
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
		metrics_evaluate(tallies.metrics, &tallies, &since, add_metrics, scrape, err);
	tallies_free(&tallies);
	return result;
}

static void print_family(struct text *out, const struct prom_family *family,
			 const struct text *lines)
{
	out->failed |= lines->failed;
	if (!lines->length)
		return;
	text_printf(out, "# HELP %s %s\n", family->name, family->help);
	text_printf(out, "# TYPE %s %s\n", family->name, family->type);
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

const struct file_type prom_file = {
	.name = "metrics.prom", .class = FILE_COUNTS, .always_new = true, .show = prom_show
};

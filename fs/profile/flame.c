#include "fs/profile/flame.h"

#include "fs/profile/flame_page.h"
#include "fs/profile/fold.h"
#include "fs/profile/fold_cache.h"
#include "fs/profile/samples.h"
#include "fs/profile/text_image.h"
#include "pmc/base/clock.h"

#include <inttypes.h>
#include <stdio.h>

enum {
	ROW_HEIGHT = 18,
	TOTALS_Y = 45,
	HEADER_HEIGHT = 60,
	FOOTER_HEIGHT = 32,
	FINEST_SHARE = 10000, /* frames with under 1 in this many samples get no box */
};

struct drawing {
	const struct flame *flame;
	struct text *out;
	uint64_t max_length; /* drawing stops past this */
	struct text scratch;
	uint64_t min_samples; /* the fewest samples that get a box */
	unsigned rows;
};

static void add_escaped(struct drawing *drawing, const char *name)
{
	text_clear(&drawing->scratch);
	text_add_printable(&drawing->scratch, name);
	drawing->out->failed |= drawing->scratch.failed;
	for (const char *at = drawing->scratch.data; at && *at;) {
		const size_t run = strcspn(at, "<>&\"");

		text_append(drawing->out, at, run);
		at += run;
		if (*at)
			text_add(drawing->out, *at == '<'   ? "&lt;"
					       : *at == '>' ? "&gt;"
					       : *at == '&' ? "&amp;"
							    : "&quot;");
		at += *at != '\0';
	}
}

/* Counts the boxes of a call and its callees, and the rows that they need. */
static size_t measure(struct drawing *drawing, uint32_t call, unsigned row)
{
	const struct call_node *calls = drawing->flame->tree->calls;
	size_t boxes = calls[call].frame_count;

	if (drawing->flame->widths[call] < drawing->min_samples)
		return 0;
	row += calls[call].frame_count;
	if (drawing->rows < row)
		drawing->rows = row;
	for (uint32_t child = calls[call].first_child; child; child = calls[child].next_sibling)
		boxes += measure(drawing, child, row);
	return boxes;
}

/* Each box is an <svg> of its own, which clips its label at any width. */
static void draw_box(struct drawing *drawing, uint32_t call, const char *name, uint64_t start,
		     unsigned row)
{
	const struct flame *flame = drawing->flame;
	const double percent = 100.0 / (double)flame->widths[0];
	struct text *out = drawing->out;
	char colour[COLOUR_SIZE];

	text_printf(out,
		    "<svg class=\"box\" x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" "
		    "data-start=\"%" PRIu64 "\" data-samples=\"%" PRIu64 "\"><title>",
		    (double)start * percent, (drawing->rows - 1 - row) * ROW_HEIGHT,
		    (double)flame->widths[call] * percent, ROW_HEIGHT, start, flame->widths[call]);
	add_escaped(drawing, name);
	text_add(out, " (");
	flame->describe(flame, call, name, row, colour, out);
	text_printf(out,
		    ")</title><rect width=\"100%%\" height=\"100%%\" fill=\"%s\"/>"
		    "<text x=\"4\" y=\"13\">",
		    colour);
	add_escaped(drawing, name);
	text_add(out, "</text></svg>\n");
}

static void draw(struct drawing *drawing, uint32_t index, uint64_t start, unsigned row)
{
	const struct call_node *calls = drawing->flame->tree->calls, *call = &calls[index];

	if (drawing->flame->widths[index] < drawing->min_samples)
		return;
	for (unsigned i = 0; i < call->frame_count && drawing->out->length <= drawing->max_length;
	     i++)
		draw_box(drawing, index, calltree_name(drawing->flame->tree, call, i), start,
			 row++);
	for (uint32_t child = call->first_child; child; child = calls[child].next_sibling) {
		draw(drawing, child, start, row);
		start += drawing->flame->widths[child];
	}
}

static void add_doubts(struct text *out, unsigned doubts)
{
	if (!doubts)
		return;
	text_add(out, "<tspan class=\"loss\">, in doubt: ");
	for (unsigned doubt = 1; doubt <= doubts; doubt <<= 1)
		if (doubts & doubt)
			text_printf(out, "%s%s", doubts & (doubt - 1) ? ", " : "",
				    doubt_name(doubt));
	text_add(out, "</tspan>");
}

static void add_events(struct drawing *drawing, const struct calltree *tree)
{
	for (uint32_t i = 0; i < tree->slot_count; i++) {
		text_add(drawing->out, i ? ", " : ": ");
		add_escaped(drawing, tree->strings[tree->slots[i].event]);
	}
}

static void add_times(struct text *out, const struct calltree *tree)
{
	const time_t start = (time_t)(tree->start_ns / NS_PER_S);
	char date[sizeof("2026-12-29 03:15:00")];
	struct tm utc;

	strftime(date, sizeof(date), "%F %T", gmtime_r(&start, &utc));
	text_printf(out, ", %.*f s from %s UTC", tree->duration_ns < 10 * NS_PER_S,
		    (double)tree->duration_ns / NS_PER_S, date);
}

static void add_totals(struct text *out, const struct calltree *tree)
{
	const struct sample_totals *totals = &tree->totals;

	text_printf(out, "%" PRIu64 " samples", totals->samples);
	if (tree->periods_vary)
		text_add(out, ", weighted by period");
	if (totals->lost)
		text_printf(out, "<tspan class=\"loss\">, %" PRIu64 " lost (%.1f%%)</tspan>",
			    totals->lost,
			    100.0 * (double)totals->lost /
				    (double)(totals->lost + totals->samples));
	if (totals->throttled)
		text_printf(out, "<tspan class=\"loss\">, throttled %" PRIu64 " times</tspan>",
			    totals->throttled);
	add_doubts(out, tree->doubts);
}

static unsigned header_height(const struct flame *flame)
{
	const unsigned lines = (flame->baseline ? 1U : 0U) + (flame->legend ? 1U : 0U);

	return HEADER_HEIGHT + lines * ROW_HEIGHT;
}

static void draw_comparison(struct drawing *drawing)
{
	const struct flame *flame = drawing->flame;
	struct text *out = drawing->out;

	if (flame->baseline) {
		text_printf(out, "<text id=\"baseline\" x=\"1%%\" y=\"%d\">Baseline ",
			    TOTALS_Y + ROW_HEIGHT);
		add_escaped(drawing, flame->baseline_title);
		add_events(drawing, flame->baseline);
		text_add(out, ", ");
		add_totals(out, flame->baseline);
		text_add(out, "</text>\n");
	}
	if (flame->legend)
		text_printf(out, "<text id=\"legend\" x=\"1%%\" y=\"%u\">%s</text>\n",
			    TOTALS_Y + header_height(flame) - HEADER_HEIGHT, flame->legend);
}

/* It follows the boxes, so that it covers those that scroll under it. */
static void draw_header(struct drawing *drawing)
{
	const struct flame *flame = drawing->flame;
	struct text *out = drawing->out;

	text_printf(out,
		    "<g id=\"header\"><rect width=\"100%%\" height=\"%u\" fill=\"#fff\"/>\n"
		    "<text id=\"heading\" x=\"1%%\" y=\"24\">",
		    header_height(flame) - 4);
	add_escaped(drawing, bank_name(flame->view->bank));
	add_events(drawing, flame->tree);
	if (flame->view->period)
		add_times(out, flame->tree);
	text_printf(out, "</text>\n<text id=\"totals\" x=\"1%%\" y=\"%d\">", TOTALS_Y);
	add_totals(out, flame->tree);
	text_add(out, "</text>\n");
	draw_comparison(drawing);
	text_printf(out, "%s</g>\n", flame_search);
}

static void draw_page(struct drawing *drawing)
{
	struct text *out = drawing->out;

	while (measure(drawing, 0, 0) > MAX_BOXES) {
		drawing->min_samples *= 2;
		drawing->rows = 0;
	}

	const unsigned top = header_height(drawing->flame),
		       bottom = top + drawing->rows * ROW_HEIGHT;
	text_printf(out,
		    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n"
		    "%s<svg id=\"boxes\" x=\"1%%\" y=\"%u\" width=\"98%%\" data-whole=\"%" PRIu64
		    "\">\n",
		    bottom + FOOTER_HEIGHT, flame_style, top, drawing->flame->whole);
	draw(drawing, 0, 0, 0);
	text_add(out, "</svg>\n");
	draw_header(drawing);
	text_printf(
		out,
		"<g id=\"footer\"><rect y=\"%u\" width=\"100%%\" height=\"%d\" fill=\"#fff\"/>\n"
		"<text id=\"detail\" x=\"1%%\" y=\"%u\">Click a box to zoom, and the "
		"bottom one to go back.</text></g>\n%s</svg>\n",
		bottom, FOOTER_HEIGHT, bottom + 20, flame_script);
}

int flame_draw(const struct flame *flame, uint64_t max_bytes, struct text *out, struct error *err)
{
	const uint64_t total = flame->widths[0];
	const uint64_t bytes =
		calltree_bytes(flame->tree) + flame->tree->call_count * sizeof(*flame->widths);
	struct drawing drawing = { flame, out, max_bytes - bytes,
				   .min_samples = total ? (total - 1) / FINEST_SHARE + 1 : 1 };

	if (bytes <= max_bytes)
		draw_page(&drawing);
	text_free(&drawing.scratch);
	return check_bytes(bytes + out->length, max_bytes, err);
}

void flame_add_width(struct text *out, const struct flame *flame, uint64_t width, double percent)
{
	if (flame->tree->has_waits)
		text_printf(out, "%.3f ms, %.2f%%", (double)width / 1e6, percent);
	else
		text_printf(out, "%" PRIu64 " sample%s, %.2f%%", width, width == 1 ? "" : "s",
			    percent);
}

/* The colour is a hash of the name, so it is stable. Root and comm are blue, [names] grey. */
static void describe_box(const struct flame *flame, uint32_t call, const char *name, unsigned row,
			 char colour[COLOUR_SIZE], struct text *out)
{
	const uint64_t hash = hash_string(0, name), samples = flame->widths[call];

	flame_add_width(out, flame, samples, 100.0 * (double)samples / (double)flame->whole);
	if (call && call == flame->tree->lost_call)
		snprintf(colour, COLOUR_SIZE, "#f08080");
	else if (row < 2 || *name == '[')
		snprintf(colour, COLOUR_SIZE, row < 2 ? "#b9d3ec" : "#d4d4d4");
	else
		snprintf(colour, COLOUR_SIZE, "#%02x%02x%02x", 0xf0 + (unsigned)(hash % 16),
			 0x88 + (unsigned)((hash >> 8) % 88), 0x48 + (unsigned)((hash >> 24) % 40));
}

static struct image *flame_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	struct calltree tree;
	struct text svg = { 0 };
	int result = fold(&tree, view, TREE_LOSSES | TREE_COLLAPSE, max_bytes, err);
	uint64_t *weights = result == 0 ? calltree_weights(&tree, err) : NULL;
	const struct flame flame = { &tree, weights, weights ? weights[0] : 0, view,
				     .describe = describe_box };

	result = weights ? flame_draw(&flame, max_bytes, &svg, err) : -1;
	free(weights);
	calltree_free(&tree);
	return text_image(&svg, result, max_bytes, err);
}

static const struct image_type flame_image = { fold_version, flame_render, NULL };
const struct file_type flame_file = { "flame.svg", FILE_PRIVATE, .image = &flame_image };

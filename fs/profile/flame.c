/* `flame.svg`: the call tree as a self-contained flame graph, with zoom and search. */

#include "fs/profile/calltree.h"
#include "fs/profile/flame_page.h"
#include "fs/profile/samples.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
	ROW_HEIGHT = 18,
	HEADER_HEIGHT = 60,
	FOOTER_HEIGHT = 32,
	FINEST_SHARE = 10000, /* frames with under 1 in this many samples get no box */
	SHOWN_DOUBTS = DOUBT_MISSED | DOUBT_LATE | DOUBT_GAP,
};

struct flame {
	struct image image;
	struct text svg;
};

struct drawing {
	const struct calltree *tree;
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
	const struct call_node *calls = drawing->tree->calls;
	size_t boxes = calls[call].frame_count;

	if (calls[call].total < drawing->min_samples)
		return 0;
	row += calls[call].frame_count;
	if (drawing->rows < row)
		drawing->rows = row;
	for (uint32_t child = calls[call].first_child; child; child = calls[child].next_sibling)
		boxes += measure(drawing, child, row);
	return boxes;
}

/* The colour is a hash of the name, so it is stable. Root and comm are blue, [names] grey. */
static void add_colour(struct text *out, const char *name, unsigned row)
{
	const uint64_t hash = hash_string(0, name);

	if (row < 2)
		text_add(out, "#b9d3ec");
	else if (*name == '[')
		text_add(out, "#d4d4d4");
	else
		text_printf(out, "#%02x%02x%02x", 0xf0 + (unsigned)(hash % 16),
			    0x88 + (unsigned)((hash >> 8) % 88),
			    0x48 + (unsigned)((hash >> 24) % 40));
}

/* Each box is an <svg> of its own, which clips its label at any width. */
static void draw_box(struct drawing *drawing, uint32_t index, const char *name, uint64_t start,
		     unsigned row)
{
	const struct call_node *calls = drawing->tree->calls, *call = &calls[index];
	const double percent = 100.0 / (double)calls[0].total;
	struct text *out = drawing->out;

	text_printf(out,
		    "<svg class=\"box\" x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" "
		    "data-start=\"%" PRIu64 "\" data-samples=\"%" PRIu64 "\"><title>",
		    (double)start * percent, (drawing->rows - 1 - row) * ROW_HEIGHT,
		    (double)call->total * percent, ROW_HEIGHT, start, call->total);
	add_escaped(drawing, name);
	text_printf(out,
		    " (%" PRIu64
		    " sample%s, %.2f%%)</title><rect width=\"100%%\" height=\"100%%\" fill=\"",
		    call->total, call->total == 1 ? "" : "s", (double)call->total * percent);
	if (index && index == drawing->tree->lost_call)
		text_add(out, "#f08080");
	else
		add_colour(out, name, row);
	text_add(out, "\"/><text x=\"4\" y=\"13\">");
	add_escaped(drawing, name);
	text_add(out, "</text></svg>\n");
}

static void draw(struct drawing *drawing, uint32_t index, uint64_t start, unsigned row)
{
	const struct call_node *calls = drawing->tree->calls, *call = &calls[index];

	if (call->total < drawing->min_samples)
		return;
	for (unsigned i = 0; i < call->frame_count && drawing->out->length <= drawing->max_length;
	     i++)
		draw_box(drawing, index, calltree_name(drawing->tree, call, i), start, row++);
	for (uint32_t child = call->first_child; child; child = calls[child].next_sibling) {
		draw(drawing, child, start, row);
		start += calls[child].total;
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

static void draw_header(struct drawing *drawing, const char *bank, unsigned doubts)
{
	const struct sample_totals *totals = &drawing->tree->totals;
	struct text *out = drawing->out;

	text_add(out, "<text id=\"heading\" x=\"1%\" y=\"24\">");
	add_escaped(drawing, bank);
	if (drawing->tree->events.length) {
		text_add(out, ": ");
		add_escaped(drawing, drawing->tree->events.data);
	}
	text_printf(out, "</text>\n<text id=\"totals\" x=\"1%%\" y=\"45\">%" PRIu64 " samples",
		    totals->samples);
	if (drawing->tree->periods_vary)
		text_add(out, ", weighted by period");
	if (totals->lost)
		text_printf(out, "<tspan class=\"loss\">, %" PRIu64 " lost (%.1f%%)</tspan>",
			    totals->lost,
			    100.0 * (double)totals->lost /
				    (double)(totals->lost + totals->samples));
	if (totals->throttled)
		text_printf(out, "<tspan class=\"loss\">, throttled %" PRIu64 " times</tspan>",
			    totals->throttled);
	add_doubts(out, doubts);
	text_add(out, "</text>\n");
}

static void draw_page(const struct calltree *tree, const char *bank, unsigned doubts,
		      uint64_t max_length, struct text *out)
{
	const uint64_t total = tree->calls[0].total;
	struct drawing drawing = { tree, out, max_length,
				   .min_samples = total ? (total - 1) / FINEST_SHARE + 1 : 1 };

	while (measure(&drawing, 0, 0) > MAX_BOXES) {
		drawing.min_samples *= 2;
		drawing.rows = 0;
	}

	const unsigned bottom = HEADER_HEIGHT + drawing.rows * ROW_HEIGHT;
	text_printf(out,
		    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n%s",
		    bottom + FOOTER_HEIGHT, flame_style);
	draw_header(&drawing, bank, doubts);
	text_printf(out, "<svg x=\"1%%\" y=\"%d\" width=\"98%%\">\n", HEADER_HEIGHT);
	draw(&drawing, 0, 0, 0);
	text_printf(out,
		    "</svg>\n<text id=\"detail\" x=\"1%%\" y=\"%u\">Click a box to zoom, and the "
		    "bottom one to go back.</text>\n%s</svg>\n",
		    bottom + 20, flame_controls);
	text_free(&drawing.scratch);
}

static void flame_read(const struct image *image, char *buffer, uint64_t offset, size_t length)
{
	memcpy(buffer, CONTAINER_OF(image, struct flame, image)->svg.data + offset, length);
}

static void flame_destroy(struct image *image)
{
	struct flame *flame = CONTAINER_OF(image, struct flame, image);

	text_free(&flame->svg);
	free(flame);
}

/* The SHOWN_DOUBTS of all the slots that sample or still have samples. */
static int read_doubts(struct bank *bank, unsigned *doubts, struct error *err)
{
	struct recorder *recorder = bank_recorder(bank);
	struct tallies tallies;

	*doubts = 0;
	/* Only a bank that has sampled is read, since reading a GPU's counters can block. */
	if (!recorder)
		return 0;
	recorder_unref(recorder);
	if (bank_tally(bank, &tallies, err) < 0)
		return -1;
	for (size_t i = 0; i < tallies.count; i++)
		if (tallies.rows[i].sampling)
			*doubts |= tallies.rows[i].doubts & SHOWN_DOUBTS;
	tallies_free(&tallies);
	return 0;
}

/* A doubt can arise without a new sample. If the doubts are unknown, no cached image matches. */
static uint64_t flame_version(const struct view *view)
{
	struct error ignored;
	unsigned doubts;

	if (read_doubts(view->bank, &doubts, &ignored) < 0)
		return clock_now_ns();
	return hash_pair(samples_version(view), doubts);
}

static struct image *flame_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	struct calltree tree;
	struct text svg = { 0 };
	unsigned doubts;
	int result = calltree_build(&tree, view, max_bytes, err);
	const uint64_t other_bytes = calltree_bytes(&tree) + sizeof(struct flame);

	if (result == 0)
		result = read_doubts(view->bank, &doubts, err);
	if (result == 0 && other_bytes <= max_bytes)
		draw_page(&tree, bank_name(view->bank), doubts, max_bytes - other_bytes, &svg);
	if (result == 0)
		result = svg.failed ? fail_memory(err)
				    : check_bytes(other_bytes + svg.length, max_bytes, err);
	calltree_free(&tree);

	struct flame *flame = result == 0 ? allocate(sizeof(*flame), err) : NULL;
	if (!flame) {
		text_free(&svg);
		return NULL;
	}
	flame->image = (struct image){ svg.length, flame_read, flame_destroy,
				       .own_bytes = sizeof(*flame) + svg.length };
	flame->svg = svg;
	return &flame->image;
}

static const struct image_type flame_image = { flame_version, flame_render, NULL };
const struct file_type flame_file = { "flame.svg", FILE_PRIVATE, .image = &flame_image };

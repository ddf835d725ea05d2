#pragma once

/* Draws a call tree as a self-contained flame graph, with zoom and search. */

#include "fs/profile/calltree.h"

enum {
	MAX_BOXES = 30000,
	COLOUR_SIZE = sizeof("#rrggbb"),
};

struct flame {
	const struct calltree *tree;
	const uint64_t *widths; /* of each call, with its callees */
	uint64_t whole;		/* the width that is 100%; a search does not count boxes past it */
	const struct view *view;
	/* Optional, for the header. */
	const struct calltree *baseline;
	const char *baseline_title, *legend;
	/* Chooses a box's colour, and appends the figures that follow its name. */
	void (*describe)(const struct flame *flame, uint32_t call, const char *name, unsigned row,
			 char colour[COLOUR_SIZE], struct text *out);
};

/* Appends a box's width, in samples or as time, and its share. */
void flame_add_width(struct text *out, const struct flame *flame, uint64_t width, double percent);
/* Fails with EDQUOT if the tree, its widths and the picture need over `max_bytes`. */
int flame_draw(const struct flame *flame, uint64_t max_bytes, struct text *out, struct error *err);

#pragma once

/* What the parts of `report` share. */

#include "pmc/bank/bank.h"

/* Prints the first column, with its digits grouped. */
void report_value(struct text *out, const char *digits, bool estimated);
/* Adds the paragraph unless it is empty, and frees it. */
void report_paragraph(struct text *out, struct text *paragraph);
/* Adds paragraphs for the bank's metrics, and for the built-in ones that its slots allow. */
int report_metrics(struct text *out, const struct tallies *tallies, struct error *err);
/* The first rows of `top`, if the bank has keys. */
int report_top(struct text *out, const struct tallies *tallies, struct error *err);

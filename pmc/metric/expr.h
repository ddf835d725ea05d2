#pragma once

/* Parses the grammar of perf's MetricExpr into a program. */

#include "pmc/metric/program.h"

enum {
	MAX_METRIC_NESTING = 64
};

enum symbol_kind {
	SYMBOL_VALUE,	/* an event, a slot, a metric or duration_time */
	SYMBOL_LITERAL, /* the name starts with # */
	SYMBOL_SOURCE_COUNT,
	SYMBOL_HAS_EVENT,
	SYMBOL_CPUID,
};

struct expr_context {
	struct program *program;
	/* Returns a node, which may be OP_ERROR, or -1. The name has / for @, and no escapes. */
	int (*resolve)(const struct expr_context *context, enum symbol_kind kind, const char *name,
		       struct error *err);
	bool is_threshold; /* & and | are OP_AND_KNOWN and OP_OR_KNOWN */
};

/* Returns the expression's node, which may be OP_ERROR, or -1. */
int expr_parse(const struct expr_context *context, const char *text, struct error *err);
bool expr_is_keyword(const char *word);

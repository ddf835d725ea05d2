#pragma once

/*
 * The compiled formulas of a set of metrics. A node's operands come before it, so one pass
 * evaluates them all, and a metric that several others use is evaluated once.
 */

#include "pmc/base/error.h"

#include <stdint.h>

enum {
	MAX_METRIC_NODES = 32768
};

enum program_operation {
	OP_NUMBER,
	OP_INPUT,
	OP_DURATION,
	OP_ERROR, /* a name that did not resolve, which is harmless in a branch that is not taken */
	/* Those below have operands. */
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_MODULO,
	OP_LESS,
	OP_GREATER,
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_AND_KNOWN, /* for thresholds: these two ignore an operand that has no value */
	OP_OR_KNOWN,
	OP_MIN,
	OP_MAX,
	OP_D_RATIO,
	OP_IF, /* the first operand if the third is not 0, and else the second */
};

struct program_node {
	enum program_operation operation;
	int operands[3]; /* for OP_INPUT and OP_ERROR, the first is an index of the compiler's */
	bool is_unknown; /* an OP_ERROR for a name that means nothing, here or on any machine */
	unsigned traits; /* the compiler's flags, which a node inherits from its operands */
	double number;
};

struct program {
	struct program_node *nodes;
	size_t count;
};

/* These return a node's index, or -1. */
int program_add(struct program *program, struct program_node node, struct error *err);
/* Folds constants, and returns an OP_ERROR operand that the result would depend on. */
int program_apply(struct program *program, enum program_operation operation, int first, int second,
		  int condition, struct error *err);

/* Fills `values`, one for each node. NaN is no value, as an input and as a result. */
void program_run(const struct program *program, const double *inputs, double duration_s,
		 double *values);
/* Sets `reached`, of at least root + 1 items, for the nodes that `root` depends on. */
void program_reach(const struct program *program, int root, bool *reached);

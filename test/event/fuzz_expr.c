/* An expression has the same value whether its names are constants, and so folded, or inputs. */

#include "pmc/metric/expr.h"
#include "test/fuzz/fuzz.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double inputs[] = { 0, 1, -2.5, 1e300 };
static bool folds;

static int resolve(const struct expr_context *context, enum symbol_kind kind, const char *name,
		   struct error *err)
{
	const int index = (int)((strlen(name) + kind) % 4);

	return program_add(context->program,
			   (struct program_node){ folds ? OP_NUMBER : OP_INPUT,
						  { index },
						  .number = inputs[index] },
			   err);
}

static bool evaluate(const char *text, double *value)
{
	struct program program = { 0 };
	struct error err;
	const int node = expr_parse(&(struct expr_context){ &program, resolve, false }, text, &err);
	double *values = calloc(program.count + 1, sizeof(*values));

	program_run(&program, inputs, 1, values);
	*value = node < 0 ? 0 : values[node];
	free(values);
	free(program.nodes);
	return node >= 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size < 4096 ? size : 4096);
	double run, folded;

	folds = false;
	const bool parses = evaluate(text, &run);
	folds = true;
	/* A constant settles & or | even if the other operand has no value. */
	if (evaluate(text, &folded) != parses || (!isnan(run) && run != folded))
		abort();
	free(text);
	return 0;
}

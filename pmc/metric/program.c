#include "pmc/metric/program.h"

#include "pmc/base/array.h"

#include <math.h>
#include <string.h>

static bool has_operands(const struct program_node *node)
{
	return node->operation > OP_ERROR;
}

/* Unlike perf's, min and max pass a NaN on, so that max(x / 0, 0) is not a silent 0. */
static double operate(enum program_operation operation, double a, double b)
{
	if (isnan(a) || isnan(b))
		return operation == OP_AND_KNOWN || operation == OP_OR_KNOWN ? fmax(a, b) : NAN;
	switch (operation) {
	case OP_ADD:
		return a + b;
	case OP_SUBTRACT:
		return a - b;
	case OP_MULTIPLY:
		return a * b;
	case OP_DIVIDE:
		return b == 0 ? NAN : a / b;
	case OP_MODULO:
		return fmod(trunc(a), trunc(b));
	case OP_LESS:
		return a < b;
	case OP_GREATER:
		return a > b;
	case OP_AND:
	case OP_AND_KNOWN:
		return a != 0 && b != 0;
	case OP_OR:
	case OP_OR_KNOWN:
		return a != 0 || b != 0;
	case OP_XOR:
		return (a != 0) != (b != 0);
	case OP_MIN:
		return fmin(a, b);
	case OP_MAX:
		return fmax(a, b);
	case OP_D_RATIO:
		return b == 0 ? 0 : a / b;
	default:
		return NAN;
	}
}

static double compute(enum program_operation operation, double a, double b, double condition)
{
	if (operation == OP_IF)
		return isnan(condition) ? NAN : condition != 0 ? a : b;
	const double result = operate(operation, a, b);
	return isfinite(result) ? result : NAN;
}

int program_add(struct program *program, struct program_node node, struct error *err)
{
	if (program->count == MAX_METRIC_NODES)
		return fail(err, E2BIG, "a bank's metrics have at most %d terms in all",
			    MAX_METRIC_NODES);
	if (!ARRAY_GROW(program->nodes, program->count))
		return fail_memory(err);
	program->nodes[program->count] = node;
	return (int)program->count++;
}

/* Whether the operand alone settles an & or |, as in has_event(x) & x. */
static bool settles(enum program_operation operation, const struct program_node *operand)
{
	return operand->operation == OP_NUMBER && !isnan(operand->number) &&
	       operation == (operand->number != 0 ? OP_OR : OP_AND);
}

int program_apply(struct program *program, enum program_operation operation, int first, int second,
		  int condition, struct error *err)
{
	const struct program_node *a = &program->nodes[first], *b = &program->nodes[second];
	struct program_node node = { .operation = operation,
				     { first, second, operation == OP_IF ? condition : second } };
	const struct program_node *c = &program->nodes[node.operands[2]];
	const bool skips_errors = operation == OP_AND_KNOWN || operation == OP_OR_KNOWN;

	if (operation == OP_IF && c->operation == OP_NUMBER && !isnan(c->number))
		return c->number != 0 ? first : second;
	if (settles(operation, a) || settles(operation, b))
		return program_add(program, (struct program_node){ .number = operation == OP_OR },
				   err);
	for (size_t i = 0; i < ARRAY_LEN(node.operands); i++)
		if (program->nodes[node.operands[i]].operation == OP_ERROR)
			return node.operands[skips_errors ? !i : i];
	node.traits = a->traits | b->traits | c->traits;
	if (a->operation == OP_NUMBER && b->operation == OP_NUMBER && c->operation == OP_NUMBER) {
		node.number = compute(operation, a->number, b->number, c->number);
		node.operation = OP_NUMBER;
	}
	return program_add(program, node, err);
}

void program_run(const struct program *program, const double *inputs, double duration_s,
		 double *values)
{
	for (size_t i = 0; i < program->count; i++) {
		const struct program_node *node = &program->nodes[i];
		const int *at = node->operands;

		if (has_operands(node))
			values[i] = compute(node->operation, values[at[0]], values[at[1]],
					    values[at[2]]);
		else if (node->operation == OP_INPUT)
			values[i] = inputs[at[0]];
		else if (node->operation == OP_DURATION)
			values[i] = duration_s;
		else
			values[i] = node->operation == OP_NUMBER ? node->number : NAN;
	}
}

void program_reach(const struct program *program, int root, bool *reached)
{
	memset(reached, 0, (size_t)root);
	reached[root] = true;
	for (int i = root; i >= 0; i--) {
		const struct program_node *node = &program->nodes[i];

		for (size_t j = 0; reached[i] && has_operands(node) && j < 3; j++)
			reached[node->operands[j]] = true;
	}
}

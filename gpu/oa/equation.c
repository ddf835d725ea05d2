#include "gpu/oa/equation.h"

#include "gpu/oa/report.h"
#include "pmc/base/array.h"
#include "pmc/base/number.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

struct oa_instruction {
	enum opcode {
		PUSH_CONSTANT,
		PUSH_SUM,
		PUSH_METRIC,
		PUSH_UNSAMPLED,
		APPLY,
	} opcode;
	union {
		uint64_t operand;
		const struct oa_operator *op;
	};
};

struct compiler {
	const struct oa_device *device;
	const struct oa_set *set;
	char *rest; /* the words that are yet to be read */
};

struct counter_bank {
	const char *name;
	enum opcode opcode;
	unsigned first, count;
};

static char *next_word(struct compiler *compiler)
{
	return strtok_r(NULL, BLANKS, &compiler->rest);
}

/* Parses the two words after a counter bank's name, as in "A 7 READ". */
static int parse_read(struct compiler *compiler, const struct counter_bank *bank,
		      struct oa_instruction *instruction, struct error *err)
{
	const char *number = next_word(compiler);
	const char *verb = next_word(compiler);
	uint64_t index;

	if (!verb || strcmp(verb, "READ") != 0 || !number_parse(number, 0, &index))
		return fail(err, EINVAL, "%s is not followed by a number and READ", bank->name);
	if (index >= bank->count)
		return fail(err, EINVAL, "this GPU's reports have no %s %s", bank->name, number);
	*instruction = (struct oa_instruction){ bank->opcode, { bank->first + index } };
	return 0;
}

static int parse_variable(const struct compiler *compiler, const char *name,
			  struct oa_instruction *instruction, struct error *err)
{
	instruction->opcode = PUSH_CONSTANT;
	if (oa_device_variable(compiler->device, name, &instruction->operand))
		return 0;
	const struct oa_metric_def *metric =
		compiler->set ? oa_metric_find(compiler->set, name) : NULL;
	if (!metric)
		return fail(err, EINVAL, "unknown variable $%.64s", name);
	instruction->opcode = PUSH_METRIC;
	instruction->operand = (uint64_t)(metric - compiler->set->metrics);
	return 0;
}

static int parse_word(struct compiler *compiler, const char *word,
		      struct oa_instruction *instruction, struct error *err)
{
	const struct oa_chip *chip = compiler->device->chip;
	const struct counter_bank banks[] = {
		{ "A", PUSH_SUM, OA_A, oa_a_counters(chip) },
		{ "B", PUSH_SUM, OA_B, OA_C - OA_B },
		{ "C", PUSH_SUM, OA_C, OA_SUMS - OA_C },
		{ "GPU_TIME", PUSH_SUM, OA_TIME, 1 },
		{ "GPU_CLOCK", PUSH_SUM, OA_CLOCK, chip->format != OA_FORMAT_HASWELL },
		{ "PERFCNT", PUSH_UNSAMPLED, 0, 2 },
	};

	if (word[0] == '$')
		return parse_variable(compiler, word + 1, instruction, err);
	for (size_t i = 0; i < ARRAY_LEN(banks); i++)
		if (strcmp(word, banks[i].name) == 0)
			return parse_read(compiler, &banks[i], instruction, err);
	*instruction = (struct oa_instruction){ .opcode = APPLY, .op = oa_operator_find(word) };
	if (instruction->op)
		return 0;
	*instruction = (struct oa_instruction){ .opcode = PUSH_CONSTANT, .operand = 1 };
	if (strcmp(word, "true") == 0 || number_parse(word, 0, &instruction->operand))
		return 0;
	return fail(err, EINVAL, "unknown word \"%.64s\"", word);
}

static int parse(struct compiler *compiler, struct oa_equation *equation, struct error *err)
{
	unsigned depth = 0;

	for (const char *word; (word = next_word(compiler));) {
		if (!ARRAY_GROW(equation->instructions, equation->count))
			return fail_memory(err);
		if (parse_word(compiler, word, &equation->instructions[equation->count], err) < 0)
			return -1;
		if (equation->instructions[equation->count++].opcode != APPLY)
			depth++;
		else if (depth-- < 2)
			return fail(err, EINVAL, "%s lacks an operand", word);
		if (depth > OA_MAX_DEPTH)
			return fail(err, E2BIG, "it nests more than %d deep", OA_MAX_DEPTH);
	}
	return depth == 1 ? 0 : fail(err, EINVAL, "it leaves %u values, not one", depth);
}

int oa_equation_compile(struct oa_equation *equation, const char *text,
			const struct oa_device *device, const struct oa_set *set, struct error *err)
{
	char words[OA_MAX_EQUATION + 1];
	struct compiler compiler = { device, set, words };
	const size_t length = strlen(text);

	*equation = (struct oa_equation){ 0 };
	if (length > OA_MAX_EQUATION)
		return fail(err, E2BIG, "it is longer than %d bytes", OA_MAX_EQUATION);
	memcpy(words, text, length + 1);
	if (parse(&compiler, equation, err) == 0)
		return 0;
	oa_equation_free(equation);
	return -1;
}

void oa_equation_free(struct oa_equation *equation)
{
	free(equation->instructions);
	*equation = (struct oa_equation){ 0 };
}

/* NOLINTBEGIN(clang-analyzer-core.*): parse has proved that the stack holds what is popped. */
enum oa_value_kind oa_equation_kind(const struct oa_equation *equation,
				    const enum oa_value_kind *metrics)
{
	static const enum oa_value_kind pushed[] = {
		[PUSH_CONSTANT] = OA_CONSTANT,
		[PUSH_SUM] = OA_ADDITIVE,
		[PUSH_UNSAMPLED] = OA_UNSAMPLED,
	};
	enum oa_value_kind stack[OA_MAX_DEPTH] = { OA_CONSTANT };
	enum oa_value_kind *next = stack;

	for (size_t i = 0; i < equation->count; i++) {
		const struct oa_instruction *instruction = &equation->instructions[i];

		if (instruction->opcode == APPLY) {
			next--;
			next[-1] = oa_operator_kind(instruction->op, next[-1], next[0]);
		} else if (instruction->opcode == PUSH_METRIC) {
			*next++ = metrics[instruction->operand];
		} else {
			*next++ = pushed[instruction->opcode];
		}
	}
	return stack[0];
}

struct oa_number oa_equation_evaluate(const struct oa_equation *equation, const uint64_t *sums,
				      const struct oa_number *metrics,
				      enum oa_arithmetic arithmetic)
{
	struct oa_number stack[OA_MAX_DEPTH];
	struct oa_number *next = stack;

	stack[0] = (struct oa_number){ 0 };
	for (size_t i = 0; i < equation->count; i++) {
		const struct oa_instruction *instruction = &equation->instructions[i];

		if (instruction->opcode == APPLY) {
			next--;
			oa_operator_apply(instruction->op, next - 1, next, arithmetic);
		} else if (instruction->opcode == PUSH_METRIC) {
			*next++ = metrics[instruction->operand];
		} else if (instruction->opcode == PUSH_SUM) {
			*next++ = (struct oa_number){ .integer = sums[instruction->operand] };
		} else {
			*next++ = (struct oa_number){ .integer = instruction->operand };
		}
	}
	return stack[0];
}
/* NOLINTEND(clang-analyzer-core.*) */

int oa_condition_holds(const char *text, const struct oa_device *device, struct error *err)
{
	static const uint64_t no_sums[OA_SUMS];
	struct oa_equation equation;

	if (!*text)
		return 1;
	if (oa_equation_compile(&equation, text, device, NULL, err) < 0)
		return -1;
	struct oa_number result = oa_equation_evaluate(&equation, no_sums, NULL, OA_EXACT);
	oa_equation_free(&equation);
	return oa_number_real(&result) != 0;
}

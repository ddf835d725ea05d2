#include "gpu/oa/arithmetic.h"

#include "pmc/base/array.h"

#include <string.h>
#include <sys/param.h>

enum operation {
	ADD,
	SUBTRACT,
	MULTIPLY,
	DIVIDE,
	LESSER,
	GREATER,
	AND,
	SHIFT_LEFT,
	SHIFT_RIGHT,
	IS_ABOVE,
	IS_AT_LEAST,
	IS_BELOW,
	IS_AT_MOST,
	BOTH,
};

struct oa_operator {
	const char *name;
	enum operation operation;
	bool gives_real;
	/* Whether the operation is done in doubles. `gives_real` is applied afterwards. */
	enum {
		NEVER_REAL,
		REAL_IF_EITHER_IS,
		ALWAYS_REAL
	} computes;
};

static const struct oa_operator operators[] = {
	{ "FADD", ADD, true, REAL_IF_EITHER_IS },
	{ "FSUB", SUBTRACT, true, REAL_IF_EITHER_IS },
	{ "FMUL", MULTIPLY, true, REAL_IF_EITHER_IS },
	{ "FDIV", DIVIDE, true, ALWAYS_REAL },
	{ "FMAX", GREATER, true, ALWAYS_REAL },
	{ "UADD", ADD, false, REAL_IF_EITHER_IS },
	{ "USUB", SUBTRACT, false, REAL_IF_EITHER_IS },
	{ "UMUL", MULTIPLY, false, REAL_IF_EITHER_IS },
	{ "UDIV", DIVIDE, false, NEVER_REAL },
	{ "UMIN", LESSER, false, REAL_IF_EITHER_IS },
	{ "AND", AND, false, NEVER_REAL },
	{ "<<", SHIFT_LEFT, false, NEVER_REAL },
	{ ">>", SHIFT_RIGHT, false, NEVER_REAL },
	{ "UGT", IS_ABOVE, false, NEVER_REAL },
	{ "UGTE", IS_AT_LEAST, false, NEVER_REAL },
	{ "ULT", IS_BELOW, false, NEVER_REAL },
	{ "ULTE", IS_AT_MOST, false, NEVER_REAL },
	{ "&&", BOTH, false, NEVER_REAL },
};

const struct oa_operator *oa_operator_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(operators); i++)
		if (strcmp(operators[i].name, name) == 0)
			return &operators[i];
	return NULL;
}

double oa_number_real(const struct oa_number *number)
{
	if (number->is_real)
		return number->real;
	return number->integer >> 64 ? (double)number->integer : (double)(uint64_t)number->integer;
}

static __uint128_t integer_of(const struct oa_number *number, enum oa_arithmetic arithmetic)
{
	if (!number->is_real)
		return number->integer;
	if (arithmetic == OA_EXACT)
		return number->real > 0 ? (__uint128_t)MIN(number->real, 0x1p127) : 0;
	/* Converting an out-of-range double is undefined in C. This matches IGT on x86-64. */
	if (number->real < 0 && number->real > -0x1p63)
		return (uint64_t)(int64_t)number->real;
	return number->real > 0 && number->real < 0x1p64 ? (uint64_t)number->real : 0;
}

static double compute_real(enum operation operation, double a, double b)
{
	switch (operation) {
	case ADD:
		return a + b;
	case SUBTRACT:
		return a - b;
	case MULTIPLY:
		return a * b;
	case DIVIDE:
		return b != 0 ? a / b : 0;
	case LESSER:
		return MIN(a, b);
	default:
		return MAX(a, b);
	}
}

static __uint128_t compute_integer(enum operation operation, __uint128_t a, __uint128_t b,
				   enum oa_arithmetic arithmetic)
{
	switch (operation) {
	case ADD:
		return a + b;
	case SUBTRACT:
		return arithmetic == OA_EXACT && b > a ? 0 : a - b;
	case MULTIPLY:
		return a * b;
	case DIVIDE:
		return b ? a / b : 0;
	case LESSER:
		return MIN(a, b);
	case AND:
		return a & b;
	case SHIFT_LEFT:
		return b < 64 ? a << b : 0;
	case SHIFT_RIGHT:
		return b < 64 ? a >> b : 0;
	case IS_ABOVE:
		return a > b;
	case IS_AT_LEAST:
		return a >= b;
	case IS_BELOW:
		return a < b;
	case IS_AT_MOST:
		return a <= b;
	default:
		return a && b;
	}
}

static bool computes_real(const struct oa_operator *op, bool either_is,
			  enum oa_arithmetic arithmetic)
{
	/* IGT's FSUB of two integers wraps before it becomes a double. */
	if (op->gives_real && arithmetic == OA_EXACT)
		return true;
	return op->computes == ALWAYS_REAL || (op->computes == REAL_IF_EITHER_IS && either_is);
}

static void change_type(struct oa_number *number, bool to_real, enum oa_arithmetic arithmetic)
{
	if (number->is_real == to_real)
		return;
	if (to_real)
		number->real = oa_number_real(number);
	else
		number->integer = integer_of(number, arithmetic);
	number->is_real = to_real;
}

void oa_operator_apply(const struct oa_operator *op, struct oa_number *a, const struct oa_number *b,
		       enum oa_arithmetic arithmetic)
{
	if (computes_real(op, a->is_real || b->is_real, arithmetic)) {
		a->real = compute_real(op->operation, oa_number_real(a), oa_number_real(b));
		a->is_real = true;
	} else {
		const __uint128_t result = compute_integer(op->operation, integer_of(a, arithmetic),
							   integer_of(b, arithmetic), arithmetic);

		a->integer = arithmetic == OA_WRAPPING ? (uint64_t)result : result;
		a->is_real = false;
	}
	change_type(a, op->gives_real, arithmetic);
}

void oa_number_convert(struct oa_number *number, bool to_real, enum oa_arithmetic arithmetic)
{
	change_type(number, to_real, arithmetic);
	if (!to_real && number->integer > UINT64_MAX)
		number->integer = UINT64_MAX;
}

enum oa_value_kind oa_operator_kind(const struct oa_operator *op, enum oa_value_kind a,
				    enum oa_value_kind b)
{
	const enum oa_value_kind worse = MAX(a, b);

	if (worse != OA_ADDITIVE)
		return worse;
	switch (op->operation) {
	case ADD:
	case SUBTRACT:
	case LESSER:
	case GREATER:
		return a == b ? OA_ADDITIVE : OA_RATIO;
	case MULTIPLY:
		return a != b ? OA_ADDITIVE : OA_RATIO;
	case DIVIDE:
	case SHIFT_LEFT:
	case SHIFT_RIGHT:
		return b == OA_CONSTANT ? OA_ADDITIVE : OA_RATIO;
	default:
		return OA_RATIO;
	}
}

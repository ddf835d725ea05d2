#pragma once

/* The numbers and operators of Intel's equations. */

#include <stdbool.h>
#include <stdint.h>

enum oa_arithmetic {
	/* Integers have 128 bits, and an unsigned difference stops at zero. */
	OA_EXACT,
	/* Integers wrap at 64 bits, as in the C code that IGT generates from the equations. */
	OA_WRAPPING,
};

struct oa_number {
	union {
		__uint128_t integer;
		double real;
	};
	bool is_real;
};

/* How a value depends on the counters. When two kinds are combined, the later one dominates. */
enum oa_value_kind {
	OA_CONSTANT,
	OA_ADDITIVE, /* a count: its values for adjacent spans can be added */
	OA_RATIO,
	OA_UNSAMPLED,  /* needs a PERFCNT register, which reports do not hold */
	OA_UNRESOLVED, /* refers to a metric whose kind is not known yet */
};

struct oa_operator;

/* NULL if there is none. */
const struct oa_operator *oa_operator_find(const char *name);
/* Leaves the result in `a`. */
void oa_operator_apply(const struct oa_operator *op, struct oa_number *a, const struct oa_number *b,
		       enum oa_arithmetic arithmetic);
enum oa_value_kind oa_operator_kind(const struct oa_operator *op, enum oa_value_kind a,
				    enum oa_value_kind b);

/* Makes the number a double or an integer of 64 bits. */
void oa_number_convert(struct oa_number *number, bool to_real, enum oa_arithmetic arithmetic);
double oa_number_real(const struct oa_number *number);

#pragma once

/* One of Intel's postfix equations, compiled for a device. */

#include "gpu/oa/arithmetic.h"
#include "gpu/oa/device.h"
#include "gpu/oa/sets.h"

enum {
	OA_MAX_EQUATION = 4096,
	OA_MAX_DEPTH = 64,
};

struct oa_equation {
	struct oa_instruction *instructions;
	size_t count;
};

/* `set` holds the metrics that the equation may refer to, and may be NULL. */
int oa_equation_compile(struct oa_equation *equation, const char *text,
			const struct oa_device *device, const struct oa_set *set,
			struct error *err);
void oa_equation_free(struct oa_equation *equation);

/* In both, `metrics` has an element for each metric of the set. */
enum oa_value_kind oa_equation_kind(const struct oa_equation *equation,
				    const enum oa_value_kind *metrics);
struct oa_number oa_equation_evaluate(const struct oa_equation *equation, const uint64_t *sums,
				      const struct oa_number *metrics,
				      enum oa_arithmetic arithmetic);

/* Evaluates an `availability` attribute for the device: 1, 0, or -1 if it is malformed. */
int oa_condition_holds(const char *text, const struct oa_device *device, struct error *err);

#pragma once

/* A metric set, compiled for a device. */

#include "gpu/oa/equation.h"

struct oa_metric {
	struct oa_equation equation;
	bool available; /* if false it is still evaluated, as others may refer to it */
	bool gauge;	/* a ratio or a rate, as opposed to a count */
};

/* A set's registers for one device: what the kernel calls an OA config. */
struct oa_config {
	const struct oa_set *set;
	const struct oa_register_block *blocks[OA_REGISTER_KINDS]; /* never NULL */
};

struct oa_program {
	const struct oa_set *set;
	struct oa_metric metrics[OA_MAX_METRICS]; /* in the set's order */
	uint16_t order[OA_MAX_METRICS];		  /* of evaluation: each after those it refers to */
	struct oa_config config;
};

/* The set outlives the program. */
struct oa_program *oa_program_compile(const struct oa_set *set, const struct oa_device *device,
				      struct error *err);
/* Accepts NULL. */
void oa_program_free(struct oa_program *program);
/* Evaluates every metric from a span's sums. `values` is in the set's order. */
void oa_program_run(const struct oa_program *program, const uint64_t *sums,
		    enum oa_arithmetic arithmetic, struct oa_number *values);

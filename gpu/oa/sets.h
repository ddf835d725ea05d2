#pragma once

/* The metric sets in one of Intel's XML files, with their equations still as text. */

#include "gpu/oa/chip.h"
#include "pmc/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	OA_UUID_LENGTH = 36,
	OA_MAX_XML_MIB = 64,
	OA_MAX_NAME = 127,
	OA_MAX_METRICS = 256, /* in a set */
};

struct oa_metric_def {
	char *name, *description, *unit, *equation;
	char *availability; /* empty means always */
	bool is_float;
};

/* In the order of struct drm_i915_perf_oa_config. */
enum oa_register_kind {
	OA_MUX,
	OA_BOOLEAN,
	OA_FLEX,
	OA_REGISTER_KINDS,
};

struct oa_register {
	uint32_t address, value;
};

struct oa_register_block {
	enum oa_register_kind kind;
	char *availability;
	struct oa_register *registers;
	size_t count;
};

struct oa_set {
	char *name, *description, *uuid;
	struct oa_metric_def *metrics;
	size_t metric_count;
	struct oa_register_block *blocks;
	size_t block_count;
};

struct oa_sets {
	struct oa_set *items;
	size_t count;
};

/* Loads the chip's file, without the media units' sets. A NULL directory fails with advice. */
int oa_sets_load(struct oa_sets *sets, const char *directory, const struct oa_chip *chip,
		 struct error *err);
void oa_sets_free(struct oa_sets *sets);

/* Both ignore letter case, and return NULL if there is none. */
const struct oa_set *oa_sets_find(const struct oa_sets *sets, const char *name);
const struct oa_metric_def *oa_metric_find(const struct oa_set *set, const char *name);

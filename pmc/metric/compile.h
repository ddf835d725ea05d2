#pragma once

/* Compiles definitions into one program, and resolves their names to inputs. */

#include "pmc/metric/catalogue.h"
#include "pmc/metric/program.h"
#include "pmc/source.h"

enum {
	MAX_METRIC_DEPTH = 32,	   /* of metrics that use other metrics */
	MAX_METRIC_SYMBOLS = 2048, /* distinct names */
	INPUT_UNBOUND = -1,
};

/* What a node depends on. */
enum trait {
	TRAIT_DURATION = 1 << 0,
	TRAIT_CPU_COUNT = 1 << 1, /* a literal such as #num_cores */
	TRAIT_PACKAGE = 1 << 2,	  /* an event with EVENT_PACKAGE */
	TRAIT_THREAD = 1 << 3,	  /* any other event */
	TRAIT_CSTATE = 1 << 4,
	TRAIT_ONE_TYPE = 1 << 5, /* an event of one type of core, on a hybrid CPU */
	TRAIT_ALL_TYPES = 1 << 6,
	TRAIT_ROOT_ONLY = 1 << 7,
	TRAIT_ROUGH = 1 << 8, /* BUILTIN_ROUGH */
};

/* An event that the formulas need, or else a slot that they name. */
struct metric_input {
	struct event *event;
	int slot; /* INPUT_UNBOUND for an event, until the bank gives it one */
};

/* What the names in formulas can refer to. */
struct metric_scope {
	struct source *source;
	const struct target *target;		    /* NULL for any */
	const struct slot_config *slots[MAX_SLOTS]; /* NULL where not in use */
	/* Optional: finds a user's definition. Returns NULL if there is none. */
	const struct table_metric *(*find_definition)(const struct metric_scope *scope,
						      const char *name,
						      const struct caller **author);
	/* Optional: is told of each user's definition, after those that it uses. */
	void (*note_definition)(const struct metric_scope *scope,
				const struct table_metric *definition);
	/*
	 * Optional: limits the inputs to counts that exist. Returns an index of its own for an
	 * input's `slot`, or fails with ENOENT.
	 */
	int (*find_count)(const struct metric_scope *scope, const struct event *event,
			  struct error *err);
	const char *core_type; /* with find_count: the one PMU that the counts are of, or NULL */
	void *context;
};

/* Initialize it with COMPILER_FOR. */
struct metric_compiler {
	const struct metric_scope *scope;
	struct metric_catalogue catalogue;
	struct program program;
	struct metric_input *inputs;
	size_t input_count;

	struct compiled_symbol *symbols;
	size_t symbol_count;
	struct error *errors;
	size_t error_count;
	unsigned depth;
	int driver_fd; /* from trial_hold_driver */
};

#define COMPILER_FOR(for_scope)                                                                    \
	((struct metric_compiler){                                                                 \
		(for_scope), { .target = (for_scope)->target }, .driver_fd = -1 })

/* Returns the metric's node, or -1 if it cannot be right for this machine, target or caller. */
int compile_metric(struct metric_compiler *compiler, struct definition definition,
		   const struct caller *caller, struct error *err);
/* Sets `*node` for the metric's threshold, or to -1 if it has none. Fails only on a shortage. */
int compile_threshold(struct metric_compiler *compiler, struct definition definition, int *node,
		      struct error *err);
void compiler_free(struct metric_compiler *compiler);

/* Splits a ScaleUnit such as "100%", and returns the unit. */
const char *scale_unit_split(const char *scale_unit, double *scale);

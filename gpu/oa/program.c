#include "gpu/oa/program.h"

#include <stdlib.h>

static int fail_xml(struct error *err, const char *part, const char *name, const struct oa_set *set)
{
	const struct error cause = *err;

	if (cause.code == ENOMEM)
		return -1;
	return fail(err, cause.code, "the XML has a bad %s for %s in metric set %s: %s", part, name,
		    set->name, cause.text);
}

static int compile_metrics(struct oa_program *program, const struct oa_device *device,
			   struct error *err)
{
	const struct oa_set *set = program->set;

	for (size_t i = 0; i < set->metric_count; i++) {
		const struct oa_metric_def *def = &set->metrics[i];
		struct oa_metric *metric = &program->metrics[i];
		const int holds = oa_condition_holds(def->availability, device, err);

		if (holds < 0)
			return fail_xml(err, "availability", def->name, set);
		metric->available = holds;
		if (oa_equation_compile(&metric->equation, def->equation, device, set, err) < 0)
			return fail_xml(err, "equation", def->name, set);
	}
	return 0;
}

/* Equations may refer to later metrics, so find an order of evaluation, and each metric's kind. */
static int order_metrics(struct oa_program *program, struct error *err)
{
	const struct oa_set *set = program->set;
	enum oa_value_kind kinds[OA_MAX_METRICS];
	size_t count = 0, before;

	for (size_t i = 0; i < OA_MAX_METRICS; i++)
		kinds[i] = OA_UNRESOLVED;
	do {
		before = count;
		for (size_t i = 0; i < set->metric_count; i++) {
			if (kinds[i] != OA_UNRESOLVED)
				continue;
			kinds[i] = oa_equation_kind(&program->metrics[i].equation, kinds);
			if (kinds[i] != OA_UNRESOLVED)
				program->order[count++] = (uint16_t)i;
		}
	} while (count > before);
	for (size_t i = 0; i < set->metric_count; i++) {
		if (kinds[i] == OA_UNRESOLVED) {
			error_set(err, EINVAL, "its references go round in a circle");
			return fail_xml(err, "equation", set->metrics[i].name, set);
		}
		program->metrics[i].gauge = kinds[i] != OA_ADDITIVE;
		program->metrics[i].available &= kinds[i] != OA_UNSAMPLED;
	}
	return 0;
}

/* The last block of each kind that suits the device wins. */
static int choose_blocks(struct oa_program *program, const struct oa_device *device,
			 struct error *err)
{
	static const struct oa_register_block empty;
	const struct oa_set *set = program->set;

	for (size_t kind = 0; kind < OA_REGISTER_KINDS; kind++)
		program->config.blocks[kind] = &empty;
	for (size_t i = 0; i < set->block_count; i++) {
		const int holds = oa_condition_holds(set->blocks[i].availability, device, err);

		if (holds < 0)
			return fail_xml(err, "availability", "a register_config", set);
		if (holds)
			program->config.blocks[set->blocks[i].kind] = &set->blocks[i];
	}
	return 0;
}

struct oa_program *oa_program_compile(const struct oa_set *set, const struct oa_device *device,
				      struct error *err)
{
	struct oa_program *program = allocate(sizeof(*program), err);

	if (!program)
		return NULL;
	program->set = program->config.set = set;
	if (compile_metrics(program, device, err) < 0 || order_metrics(program, err) < 0 ||
	    choose_blocks(program, device, err) < 0) {
		oa_program_free(program);
		return NULL;
	}
	return program;
}

void oa_program_free(struct oa_program *program)
{
	for (size_t i = 0; program && i < program->set->metric_count; i++)
		oa_equation_free(&program->metrics[i].equation);
	free(program);
}

void oa_program_run(const struct oa_program *program, const uint64_t *sums,
		    enum oa_arithmetic arithmetic, struct oa_number *values)
{
	for (size_t n = 0; n < program->set->metric_count; n++) {
		const size_t i = program->order[n];

		values[i] = oa_equation_evaluate(&program->metrics[i].equation, sums, values,
						 arithmetic);
		oa_number_convert(&values[i], program->set->metrics[i].is_float, arithmetic);
	}
}

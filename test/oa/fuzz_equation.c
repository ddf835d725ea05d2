/* Each line of the input is the equation of a metric: $a, $b and so on. */

#include "gpu/oa/program.h"
#include "gpu/oa/report.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum {
	METRICS = 8
};

static void run(const struct oa_program *program, enum oa_arithmetic arithmetic)
{
	struct oa_number values[METRICS];
	uint64_t sums[OA_SUMS];

	for (size_t i = 0; i < OA_SUMS; i++)
		sums[i] = UINT64_MAX >> i;
	oa_program_run(program, sums, arithmetic, values);
	for (size_t i = 0; i < program->set->metric_count; i++)
		if (values[i].is_real != program->set->metrics[i].is_float ||
		    (!values[i].is_real && values[i].integer > UINT64_MAX))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char names[METRICS][2] = { "a", "b", "c", "d", "e", "f", "g", "h" }, always[] = "";
	const struct oa_device device = { .chip = oa_chip_find(size % 2 ? 0x56a5 : 0x0416),
					  .timestamp_hz = 12000000,
					  .subslices = 0x37,
					  .eu_count = 24 };
	struct oa_metric_def metrics[METRICS];
	struct oa_set set = { .name = names[0], .metrics = metrics };
	char *text = strndup(size ? (const char *)data : "", size), *rest = text;
	struct oa_program *program;
	struct error err;

	for (size_t i = 0; i < METRICS && rest && *rest; i++)
		metrics[set.metric_count++] =
			(struct oa_metric_def){ .name = names[i],
						.equation = strsep(&rest, "\n"),
						.availability = always,
						.is_float = i % 2 };
	program = oa_program_compile(&set, &device, &err);
	if (program) {
		run(program, OA_EXACT);
		run(program, OA_WRAPPING);
	}
	oa_program_free(program);
	free(text);
	return 0;
}

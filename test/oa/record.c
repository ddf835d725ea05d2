/*
 * oa-record DEVICE FORMAT SET UUID ITEM...: writes a made-up recording, or with a SET of - only
 * a stream's records. The items are:
 *
 *   FIRST-LAST:CONTEXT   steady reports, by number
 *   turns:COUNT          steady reports from 0 on, each in another context
 *   random:SEED          reports of every size, in which each counter wraps
 *   type:NUMBER          a record with no payload
 */

#include "test/oa/made_up.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
	RANDOM_REPORTS = 24
};

static uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 20;
}

/* Small enough that no counter wraps fully, which i915-perf-reader would miss. */
static uint64_t random_rise(uint64_t *state, bool wide)
{
	const unsigned bits = (wide ? 35 : 27) - next_random(state) % 8;

	return next_random(state) % (UINT64_C(1) << bits);
}

static bool is_wide(const struct made_up *gpu, int a)
{
	if (gpu->format == 12)
		return (a >= 4 && a < 24) || (a >= 28 && a < 32);
	return gpu->format == 10 && a < 32;
}

static void add_random(const struct made_up *gpu, uint64_t state)
{
	static const uint32_t contexts[] = { 0x11, 0, 0x35, 0x11 };
	struct counters counters;

	/* All ones, so that each wraps at once. The reader cannot follow a timestamp that does. */
	memset(&counters, 0xff, sizeof(counters));
	counters.time = 0x10000000;
	for (int n = 0; n < RANDOM_REPORTS; n++) {
		made_up_report(gpu, &counters, contexts[n / 7]);
		if (n == 9)
			made_up_record(gpu, 2, NULL, 0);
		counters.time += 1000 + next_random(&state) % 100000;
		counters.clock += random_rise(&state, false);
		for (int i = 0; i < 45; i++)
			counters.a[i] += random_rise(&state, is_wide(gpu, i));
		for (int i = 0; i < 16; i++)
			counters.b_and_c[i] += random_rise(&state, false);
	}
}

static void add_steady(const struct made_up *gpu, uint64_t n, uint32_t context)
{
	const struct counters counters = made_up_steady(n);

	made_up_report(gpu, &counters, context);
}

static void add_item(const struct made_up *gpu, const char *item)
{
	const uint64_t number = strtoull(strchr(item, ':') + 1, NULL, 0);
	char *rest;

	if (strncmp(item, "random", 6) == 0) {
		add_random(gpu, number);
	} else if (strncmp(item, "type", 4) == 0) {
		made_up_record(gpu, number, NULL, 0);
	} else if (strncmp(item, "turns", 5) == 0) {
		for (uint64_t n = 0; n < number; n++)
			add_steady(gpu, n, n + 1);
	} else {
		const uint64_t first = strtoull(item, &rest, 10);
		const uint64_t last = strtoull(rest + 1, NULL, 10);

		for (uint64_t n = first; n <= last; n++)
			add_steady(gpu, n, number);
	}
}

static unsigned from_environment(const char *name, unsigned otherwise)
{
	const char *value = getenv(name);

	return value ? strtoul(value, NULL, 0) : otherwise;
}

int main(int argc, char **argv)
{
	if (argc < 5)
		return 2;
	const struct made_up gpu = { stdout, strtoul(argv[1], NULL, 16), strtoul(argv[2], NULL, 10),
				     from_environment("REVISION", 6),
				     from_environment("SUBSLICES", 7) };
	const bool whole = strcmp(argv[3], "-") != 0;

	if (whole)
		made_up_opening(&gpu, argv[3], argv[4]);
	for (int i = 5; i < argc; i++)
		add_item(&gpu, argv[i]);
	if (whole)
		made_up_closing(&gpu);
	return fflush(stdout) != 0;
}

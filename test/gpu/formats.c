#include "gpu/card/formats.h"
#include "gpu/card/catalogue.h"
#include "pmc/base/array.h"
#include "pmc/base/text.h"
#include "test/support/unit.h"

#include <inttypes.h>
#include <stdio.h>

#define HEAD "drm-driver:\ttest\ndrm-client-id:\t1\n"

static bool parse(const char *text, struct fdinfo *info)
{
	char copy[4096];

	snprintf(copy, sizeof(copy), "%s", text);
	return fdinfo_parse(copy, info);
}

static const struct {
	const char *text;
	bool known;
	uint64_t bytes;
} memories[] = {
	{ HEAD "drm-resident-a: 5\ndrm-resident-b:\t2 KiB\ndrm-resident-c: 1 MiB\n", true,
	  1050629 },
	{ HEAD "drm-memory-vram: 3 KiB\ndrm-memory-gtt: \t1 KiB\n", true, 4096 },
	{ HEAD "drm-memory-vram: 3 KiB\ndrm-resident-vram: 3 KiB\n", true, 3072 },
	{ HEAD "drm-total-vram: 3 KiB\ndrm-shared-vram: 3 KiB\n", false, 0 },
	{ HEAD "drm-resident-a: 1\ndrm-resident-b: 3 furlongs\n", false, 0 },
	{ HEAD "drm-resident-a: 18446744073709551615 KiB\n", false, 0 },
	{ HEAD "drm-resident-a: 18446744073709551615\ndrm-resident-b: 1\n", false, 0 },
};

START_TEST(memory_is_what_is_resident_or_unknown)
{
	struct fdinfo info;

	ck_assert(parse(memories[_i].text, &info));
	ck_assert_int_eq(info.has_memory, memories[_i].known);
	if (info.has_memory)
		ck_assert_uint_eq(info.memory, memories[_i].bytes);
}
END_TEST

START_TEST(keys_that_are_prefixes_of_others_are_told_apart)
{
	struct fdinfo info;

	ck_assert(parse(HEAD "drm-engine-capacity-vcs: 2\ndrm-total-cycles-vcs: 90\n"
			     "drm-cycles-vcs: 7\ndrm-total-vcs: 4\n",
			&info));
	ck_assert_uint_eq(info.engine_count, 1);
	ck_assert_str_eq(info.engines[0].name, "vcs");
	ck_assert_uint_eq(info.engines[0].capacity, 2);
	ck_assert_uint_eq(info.engines[0].cycles, 7);
	ck_assert_uint_eq(info.engines[0].total_cycles, 90);
	ck_assert(!info.engines[0].has_ns);
}
END_TEST

START_TEST(bad_lines_are_skipped)
{
	struct fdinfo info;

	ck_assert(parse(HEAD "drm-engine-a: 5 ms\ndrm-engine-b c: 5 ns\ndrm-engine-: 5 ns\n"
			     "drm-engine-d: -5 ns\nnonsense\ndrm-engine-e: 6 ns \r\n",
			&info));
	ck_assert_uint_eq(info.engine_count, 1);
	ck_assert_uint_eq(info.engines[0].ns, 6);
	ck_assert(!parse("pos: 0\ndrm-client-id: 1\n", &info));
	ck_assert(!parse("drm-driver: test\n", &info));
}
END_TEST

START_TEST(any_engines_come_back_as_written)
{
	uint64_t seed = (uint64_t)_i + 1, times[MAX_CLIENT_ENGINES + 4];
	const size_t count = (size_t)_i % ARRAY_LEN(times);
	struct text text = { 0 };
	struct fdinfo info;

	text_add(&text, HEAD);
	for (size_t i = 0; i < count; i++) {
		seed = seed * 6364136223846793005U + 1442695040888963407U;
		times[i] = seed >> (seed % 64);
		text_printf(&text, "drm-engine-e%zu:%*s%" PRIu64 " ns\n", i, (int)(seed >> 62), "",
			    times[i]);
	}
	ck_assert(fdinfo_parse(text.data, &info));
	ck_assert_uint_eq(info.engine_count,
			  count < MAX_CLIENT_ENGINES ? count : MAX_CLIENT_ENGINES);
	for (size_t i = 0; i < count && i < info.engine_count; i++)
		ck_assert_uint_eq(info.engines[i].ns, times[i]);
	text_free(&text);
}
END_TEST

START_TEST(a_clock_table_gives_its_starred_level)
{
	uint64_t megahertz;

	ck_assert(dpm_parse("0: 300Mhz \n1: 600Mhz *\n2: 900Mhz", &megahertz));
	ck_assert_uint_eq(megahertz, 600);
	ck_assert(dpm_parse("S: 19MHz *", &megahertz));
	ck_assert_uint_eq(megahertz, 19);
	ck_assert(!dpm_parse("0: 300Mhz\n1: 600Mhz", &megahertz));
	ck_assert(!dpm_parse("0: 300Mhz\n*", &megahertz));
	ck_assert(!dpm_parse("0: 16.0GT/s, x16 78Mhz *", &megahertz));
	ck_assert(!dpm_parse("*", &megahertz));
}
END_TEST

START_TEST(names_match_however_they_are_typed)
{
	ck_assert(meter_names_match("render busy", "Render \t BUSY"));
	ck_assert(meter_names_match("render busy", "render-busy"));
	ck_assert(!meter_names_match("render busy", "renderbusy"));
	ck_assert(!meter_names_match("power", "power limit"));
	ck_assert(!meter_names_match("rcs0", "rcs1"));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, memory_is_what_is_resident_or_unknown, 0, ARRAY_LEN(memories));
	tcase_add_test(tests, keys_that_are_prefixes_of_others_are_told_apart);
	tcase_add_test(tests, bad_lines_are_skipped);
	tcase_add_loop_test(tests, any_engines_come_back_as_written, 0, 20);
	tcase_add_test(tests, a_clock_table_gives_its_starred_level);
	tcase_add_test(tests, names_match_however_they_are_typed);
}

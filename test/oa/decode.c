/* Equations, XML, reports and recordings, below the mount. */

#include "gpu/oa/program.h"
#include "gpu/oa/recording.h"
#include "pmc/base/array.h"
#include "pmc/base/text.h"
#include "test/oa/made_up.h"
#include "test/support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UUID "11111111-1111-1111-1111-111111111111"
#define SET(body) "<metrics><set symbol_name='S' hw_config_guid='" UUID "'>" body "</set></metrics>"
#define METRIC(name, equation)                                                                     \
	"<counter symbol_name='" name "' data_type='uint64' equation='" equation "'/>"

static struct error err;

static void assert_reason(const char *part)
{
	ck_assert_msg(strstr(err.text, part), "no \"%s\" in \"%s\"", part, err.text);
}

static struct oa_device device_of(unsigned id, uint8_t subslices)
{
	struct oa_device device = { .chip = oa_chip_find(id), .timestamp_hz = MADE_UP_HZ };
	uint8_t topology[32];
	const size_t size = made_up_topology(topology, subslices);

	ck_assert_int_eq(oa_device_set_topology(&device, topology, size, &err), 0);
	return device;
}

static const struct {
	const char *equation;
	double exact, wrapping;
} values[] = {
	{ " 7\t2\n UDIV ", 3, 3 },
	{ "7 2 FDIV", 3.5, 3.5 },
	{ "7 0 UDIV 7 0 FDIV FADD", 0, 0 },
	{ "7 2 FDIV 3 UMUL", 10, 10 },
	{ "15 2 FDIV 5 2 FDIV UDIV", 3, 3 },
	{ "2 3 USUB", 0, 0x1p64 },
	{ "2 3 FSUB", -1, 0x1p64 },
	{ "2 3 FSUB 100 UMUL", 0, 0 },
	{ "0x100000000 0x100000000 UMUL 0x100000000 UDIV", 0x1p32, 0 },
	{ "2 9 UMIN 1 FMAX", 2, 2 },
	{ "7 2 FDIV 9 UMIN", 3, 3 },
	{ "1 2 FDIV 5 FSUB 1 UMUL", 0, 0x1p64 },
	{ "1 4 << 2 >> 6 AND", 4, 4 },
	{ "1 64 <<", 0, 0 },
	{ "2 2 UGTE 2 2 ULTE && true &&", 1, 1 },
	{ "2 2 UGT 2 2 ULT UADD", 0, 0 },
	{ "A 37 READ B 7 READ C 0 READ UADD UADD GPU_CLOCK 0 READ UMUL", 222, 222 },
	{ "$EuCoresTotalCount $EuThreadsCount UMUL", 192, 192 },
	{ "$GtSlice1XeCore1 $GtSlice1 && $GtSlice0DualSubslice0 &&", 1, 1 },
	{ "$GtSlice1XeCore0 $GtSlice2 UADD $GtSlice0XeCore5 UADD $GtSlice99 UADD", 0, 0 },
};

START_TEST(equations_have_these_values)
{
	const struct oa_device device = device_of(0x56a5, 0x23);
	const uint64_t sums[OA_SUMS] = {
		[OA_CLOCK] = 2, [OA_A + 37] = 100, [OA_B + 7] = 10, [OA_C] = 1
	};
	struct oa_equation equation;
	struct oa_number exact, wrapping;

	ck_assert_int_eq(oa_equation_compile(&equation, values[_i].equation, &device, NULL, &err),
			 0);
	exact = oa_equation_evaluate(&equation, sums, NULL, OA_EXACT);
	wrapping = oa_equation_evaluate(&equation, sums, NULL, OA_WRAPPING);
	ck_assert_double_eq(oa_number_real(&exact), values[_i].exact);
	ck_assert_double_eq(oa_number_real(&wrapping), values[_i].wrapping);
	oa_equation_free(&equation);
}
END_TEST

static struct oa_program *compile_xml(struct oa_sets *sets, const char *xml)
{
	const struct oa_device device = device_of(0x1912, 7);
	char directory[] = "/tmp/pmcfs-test.XXXXXX", path[64];
	FILE *file;
	int result;

	ck_assert_ptr_nonnull(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s/oa-sklgt2.xml", directory);
	file = fopen(path, "w");
	fputs(xml, file);
	fclose(file);
	result = oa_sets_load(sets, directory, device.chip, &err);
	unlink(path);
	rmdir(directory);
	return result < 0 ? NULL : oa_program_compile(&sets->items[0], &device, &err);
}

static const struct {
	const char *xml, *reason;
} refusals[] = {
	{ "", "line 1: no element found" },
	{ "<metrics/>", "holds no metric sets" },
	{ "<metrics>\n<set symbol_name='S' hw_config_guid='../x'/></metrics>",
	  "line 2: a set's hw_" },
	{ SET(METRIC("a b", "1")), "symbol_name must be" },
	{ SET(METRIC("M", "1") METRIC("m", "1")), "two counters named m" },
	{ SET("<counter symbol_name='M' data_type='bool'/>"), "uint64 or float" },
	{ SET("<register_config type='PM'/>"), "NOA, OA or FLEX" },
	{ SET("<register_config type='OA'><register address='1' value='0x100000000'/>"
	      "</register_config>"),
	  "32 bits" },
	{ SET("<register_config type='OA' availability='AND'/>"), "bad availability" },
	{ SET(METRIC("M", "")), "leaves 0 values" },
	{ SET(METRIC("M", "1 2")), "leaves 2 values" },
	{ SET(METRIC("M", "1 UADD")), "UADD lacks an operand" },
	{ SET(METRIC("M", "-1")), "unknown word \"-1\"" },
	{ SET(METRIC("M", "99999999999999999999")), "unknown word" },
	{ SET(METRIC("M", "PEC 0 READ")), "unknown word \"PEC\"" },
	{ SET(METRIC("M", "A 1")), "not followed by a number and READ" },
	{ SET(METRIC("M", "A 36 READ")), "have no A 36" },
	{ SET(METRIC("M", "C 8 READ")), "have no C 8" },
	{ SET(METRIC("M", "$GtSlice0Core")), "unknown variable $GtSlice0Core" },
	{ SET(METRIC("M", "$N") METRIC("N", "$M")),
	  "for M in metric set S: its references go round" },
};

START_TEST(malformed_xml_is_refused)
{
	struct oa_sets sets;

	ck_assert_ptr_null(compile_xml(&sets, refusals[_i].xml));
	ck_assert_int_eq(err.code, EINVAL);
	assert_reason(refusals[_i].reason);
	oa_sets_free(&sets);
}
END_TEST

START_TEST(oversize_equations_are_refused)
{
	const struct oa_device device = device_of(0x1912, 7);
	struct oa_equation equation;
	char text[5000] = "";

	for (size_t i = 0; i < sizeof(text) - 1; i++)
		text[i] = "1 "[i % 2];
	ck_assert_int_eq(oa_equation_compile(&equation, text, &device, NULL, &err), -1);
	assert_reason("longer than 4096");
	ck_assert_int_eq(oa_equation_compile(&equation, text + 4000, &device, NULL, &err), -1);
	assert_reason("nests more than 64");
}
END_TEST

START_TEST(a_set_has_at_most_256_metrics)
{
	struct text xml = { 0 };
	struct oa_sets sets;

	text_add(&xml, "<metrics><set symbol_name='S' hw_config_guid='" UUID "'>");
	for (int i = 0; i < 256 + _i; i++)
		text_printf(&xml, METRIC("M%d", "1"), i);
	text_add(&xml, "</set></metrics>");

	struct oa_program *program = compile_xml(&sets, xml.data);
	ck_assert_int_eq(program ? 0 : err.code, _i ? E2BIG : 0);
	oa_program_free(program);
	oa_sets_free(&sets);
	text_free(&xml);
}
END_TEST

START_TEST(only_what_adds_up_is_a_count)
{
	struct oa_sets sets;
	struct oa_program *program = compile_xml(
		&sets, SET(METRIC("Scaled", "$Sum 64 UMUL $EuCoresTotalCount UDIV") METRIC(
			       "Sum", "A 0 READ B 0 READ UADD") METRIC("Ratio", "$Scaled $Sum UDIV")
				   METRIC("Offset", "$Sum 1 UADD")
					   METRIC("Query", "PERFCNT 0 READ $Sum UADD")
						   METRIC("Masked", "$Sum 1 AND")));

	ck_assert_ptr_nonnull(program);
	ck_assert(!program->metrics[0].gauge && !program->metrics[1].gauge);
	ck_assert(program->metrics[2].gauge && program->metrics[3].gauge &&
		  program->metrics[5].gauge);
	ck_assert(program->metrics[3].available && !program->metrics[4].available);
	oa_program_free(program);
	oa_sets_free(&sets);
}
END_TEST

static const struct {
	unsigned device, format, a_counters;
	uint64_t wide;
} layouts[] = { { 0x0416, 5, 45, 0 },
		{ 0x1616, 10, 36, 0xffffffff },
		{ 0x7d55, 12, 38, 0xf0fffff0 } };

static void advance(struct counters *counters, uint64_t wide, unsigned short *seed)
{
	counters->time += (uint32_t)jrand48(seed);
	counters->clock += (uint32_t)jrand48(seed);
	for (size_t i = 0; i < ARRAY_LEN(counters->a); i++)
		counters->a[i] += (uint64_t)(uint32_t)jrand48(seed) * (wide >> i & 1 ? 255 : 1);
	for (size_t i = 0; i < ARRAY_LEN(counters->b_and_c); i++)
		counters->b_and_c[i] += (uint32_t)jrand48(seed);
}

static struct oa_recording *open_recording(FILE *file)
{
	char path[32];

	fflush(file);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	return oa_recording_open(path, &err);
}

START_TEST(sums_equal_counters_that_never_wrap)
{
	const struct made_up gpu = { tmpfile(), layouts[_i].device, layouts[_i].format, 0, 7 };
	unsigned short seed[3] = { 1, 2, 3 };
	struct counters counters = { 0 };
	struct oa_recording *recording;

	made_up_opening(&gpu, "S", UUID);
	made_up_report(&gpu, &counters, 1);
	for (int n = 0; n < 1000; n++) {
		advance(&counters, layouts[_i].wide, seed);
		made_up_report(&gpu, &counters, n % 3);
	}
	made_up_closing(&gpu);
	recording = open_recording(gpu.out);
	ck_assert_ptr_nonnull(recording);
	ck_assert_uint_eq(recording->whole.sums[OA_TIME], counters.time);
	ck_assert_uint_eq(recording->whole.sums[OA_CLOCK], gpu.format == 5 ? 0 : counters.clock);
	ck_assert_mem_eq(&recording->whole.sums[OA_A], counters.a,
			 layouts[_i].a_counters * sizeof(uint64_t));
	ck_assert_mem_eq(&recording->whole.sums[OA_B], counters.b_and_c, sizeof(counters.b_and_c));
	oa_recording_close(recording);
	fclose(gpu.out);
}
END_TEST

START_TEST(a_recording_cut_anywhere_is_refused)
{
	const struct made_up gpu = { tmpfile(), 0x1912, 10, 0, 7 };

	made_up_opening(&gpu, "S", UUID);
	for (uint64_t n = 0; n < 3; n++) {
		const struct counters counters = made_up_steady(n);

		made_up_report(&gpu, &counters, 1);
	}
	made_up_closing(&gpu);
	fflush(gpu.out);
	for (long size = ftell(gpu.out) - 1; size >= 0; size--) {
		ck_assert_int_eq(ftruncate(fileno(gpu.out), size), 0);
		ck_assert_ptr_null(open_recording(gpu.out));
		assert_reason("truncated");
	}
	fclose(gpu.out);
}
END_TEST

/* The version's record is at byte 0, the device's at 16, and the topology's at 360. */
static const struct {
	long offset;
	uint32_t word;
	const char *reason;
} damage[] = {
	{ 8, 2, "has version 2" },
	{ 16, 7, "does not start with its device" },
	{ 20, 4 << 16, "at byte 16 cannot have a size of 4" },
	{ 24, 0, "timestamp frequency is impossible" },
	{ 360, 1, "at byte 360 cannot have a size of 40" },
	{ 360, 7, "has no topology" },
	{ 360, 65537, "repeated or misshapen" },
	{ 368, 65 << 16, "larger than any known" },
	{ 384, 0, "no execution units" },
};

START_TEST(a_damaged_recording_is_refused)
{
	const struct made_up gpu = { tmpfile(), 0x1912, 10, 0, 7 };

	made_up_opening(&gpu, "S", UUID);
	made_up_report(&gpu, &(struct counters){ .time = 1 }, 1);
	made_up_report(&gpu, &(struct counters){ .time = 2 }, 1);
	made_up_closing(&gpu);
	fseek(gpu.out, damage[_i].offset, SEEK_SET);
	fwrite(&damage[_i].word, sizeof(damage[_i].word), 1, gpu.out);
	ck_assert_ptr_null(open_recording(gpu.out));
	assert_reason(damage[_i].reason);
	fclose(gpu.out);
}
END_TEST

START_TEST(a_topology_that_overruns_is_refused)
{
	struct oa_device device = device_of(0x1912, 0x80);
	uint8_t topology[32];

	made_up_topology(topology, 0x80);
	for (size_t size = 0; size < 26; size++)
		ck_assert_int_eq(oa_device_set_topology(&device, topology, size, &err), -1);
	ck_assert_int_eq(oa_device_set_topology(&device, topology, 26, &err), 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, equations_have_these_values, 0, ARRAY_LEN(values));
	tcase_add_loop_test(tests, malformed_xml_is_refused, 0, ARRAY_LEN(refusals));
	tcase_add_test(tests, oversize_equations_are_refused);
	tcase_add_loop_test(tests, a_set_has_at_most_256_metrics, 0, 2);
	tcase_add_test(tests, only_what_adds_up_is_a_count);
	tcase_add_loop_test(tests, sums_equal_counters_that_never_wrap, 0, ARRAY_LEN(layouts));
	tcase_add_test(tests, a_recording_cut_anywhere_is_refused);
	tcase_add_loop_test(tests, a_damaged_recording_is_refused, 0, ARRAY_LEN(damage));
	tcase_add_test(tests, a_topology_that_overruns_is_refused);
}

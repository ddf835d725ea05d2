/* Every formula and threshold in perf's tables, read without pmcfs's loader, parses. */

#include "pmc/base/array.h"
#include "pmc/metric/expr.h"
#include "test/support/unit.h"

#include <ftw.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static unsigned parsed;

static int resolve(const struct expr_context *context, enum symbol_kind kind, const char *name,
		   struct error *err)
{
	(void)kind;
	ck_assert_msg(*name && !strpbrk(name, " \\@"), "the name \"%s\"", name);
	return program_add(context->program, (struct program_node){ .operation = OP_INPUT }, err);
}

static int parse_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	static const char *const keys[] = { "MetricExpr", "MetricThreshold" };
	const char *extension = strrchr(path, '.');

	(void)status, (void)walk;
	if (type != FTW_F || !extension || strcmp(extension, ".json") != 0 ||
	    !(strstr(path, "/x86/") || strstr(path, "/arm64/")))
		return 0;
	json_t *entries = json_load_file(path, 0, NULL);
	ck_assert_msg(entries, "cannot load %s", path);
	for (size_t i = 0; i < json_array_size(entries) * ARRAY_LEN(keys); i++) {
		const char *text = json_string_value(
			json_object_get(json_array_get(entries, i / 2), keys[i % 2]));
		struct program program = { 0 };
		struct error err;

		if (!text)
			continue;
		const int node =
			expr_parse(&(struct expr_context){ &program, resolve, i % 2 }, text, &err);
		ck_assert_msg(node >= 0, "%s: %s: %s", path, text, err.text);
		parsed += i % 2 == 0;
		free(program.nodes);
	}
	json_decref(entries);
	return 0;
}

START_TEST(every_expression_in_the_tables_parses)
{
	const char *tables = getenv("TABLES");

	if (!tables || nftw(tables, parse_file, 8, 0) != 0 || parsed == 0)
		skip("needs perf's tables: run test/x86/prepare oracle");
	ck_assert_uint_gt(parsed, 4900);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, every_expression_in_the_tables_parses);
}

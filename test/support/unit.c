/* The main function of every Check program. It prints TAP. */
#include "test/support/unit.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	TIMEOUT_SECONDS = 120
};

void need_root(void)
{
	if (geteuid() != 0)
		skip("needs root");
}

const char *source_path(const char *name)
{
	static char path[PATH_MAX];
	const char *source = getenv("SOURCE");

	snprintf(path, sizeof(path), "%s/%s", source ? source : ".", name);
	return path;
}

const char *need_data(const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", source_path("../shared/data"), name);
	if (access(path, R_OK) != 0)
		skip("needs the captured data in ../shared/data");
	return path;
}

/* Check cannot skip, so a skipped test is a failure with a mark. Returns whether all pass. */
static bool print_results(FILE *results)
{
	char *line = NULL;
	size_t size = 0;
	bool passed = true;

	while (getline(&line, &size, results) > 0) {
		bool failed = strncmp(line, "not ok", strlen("not ok")) == 0;
		bool skipped = failed && strstr(line, SKIP_MARK);

		fputs(skipped ? line + strlen("not ") : line, stdout);
		passed = passed && (!failed || skipped);
	}
	free(line);
	return passed;
}

int main(void)
{
	FILE *results = tmpfile();
	char path[32];

	if (!results) {
		perror("tmpfile");
		return EXIT_FAILURE;
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(results));

	Suite *suite = suite_create("pmcfs");
	TCase *tests = tcase_create("unit");

	tcase_set_timeout(tests, TIMEOUT_SECONDS);
	add_tests(tests);
	suite_add_tcase(suite, tests);

	SRunner *runner = srunner_create(suite);

	srunner_set_tap(runner, path);
	srunner_run_all(runner, CK_SILENT);
	srunner_free(runner);

	bool passed = print_results(results);

	fclose(results);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

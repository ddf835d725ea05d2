#include "fs/format/amounts.h"
#include "fs/format/lines.h"
#include "pmc/base/array.h"
#include "pmc/base/cpuset.h"
#include "test/support/unit.h"

#include <stdlib.h>
#include <string.h>

/* Each command as [verb|argument], and each line's end as /. */
static int note_line(const char *bytes, size_t length, void *notes, struct error *err)
{
	char line[MAX_LINE + 1], *rest = line;

	if (line_clean(line, bytes, length, err) < 0)
		return -1;
	for (char *command; (command = line_next_command(&rest, NULL));) {
		const char *verb = command_next_word(&command);

		text_printf(notes, "[%s|%s]", verb, argument_unquote(command));
	}
	text_add(notes, "/");
	return 0;
}

static const char *const spellings[][2] = {
	{ "set L2 miss;enable\n", "[set|L2 miss][enable|]/" },
	{ "\xef\xbb\xbf \tset\t cs ;; enable ; \r\n\r\n", "[set|cs][enable|]//" },
	{ "user\ros", "[user|]/[os|]/" },
	{ "set\xc2\xa0"
	  "cs\xc2\xa0",
	  "[set|cs]/" },
	{ "# caf\xe9; enable\nenable # now; reset", "/[enable|]/" },
	{ "cgroup a#b'c; set \"x\"", "[cgroup|a#b'c][set|x]/" },
	{ "filter comm==\"a; #b\" && x ~ 'c;'; os", "[filter|comm==\"a; #b\" && x ~ 'c;'][os|]/" },
	{ "cgroup \"a\\x2db\\n\\\"\\\\\"", "[cgroup|a\\x2db\n\"\\]/" },
	{ "cgroup 'a\\n b'", "[cgroup|a\\n b]/" },
};

START_TEST(lines_split_into_commands)
{
	struct text tail = { 0 }, notes = { 0 };
	const char *typed = spellings[_i][0];
	struct error err;

	ck_assert_int_eq(lines_feed(&tail, typed, strlen(typed), true, note_line, &notes, &err), 0);
	ck_assert_str_eq(notes.data, spellings[_i][1]);
	text_free(&notes);
}
END_TEST

START_TEST(buffered_writes_may_end_anywhere)
{
	static const char typed[] = "set cs; enable\n# x\n\nctr01 filter a == \"b;c\"\nreset";
	struct error err;

	for (size_t block = 1; block < sizeof(typed); block++) {
		struct text tail = { 0 }, notes = { 0 };

		for (size_t at = 0; at < strlen(typed); at += block)
			ck_assert_int_eq(lines_feed(&tail, typed + at, strnlen(typed + at, block),
						    false, note_line, &notes, &err),
					 0);
		ck_assert_int_eq(lines_feed(&tail, "", 0, true, note_line, &notes, &err), 0);
		ck_assert_str_eq(notes.data,
				 "[set|cs][enable|]///[ctr01|filter a == \"b;c\"]/[reset|]/");
		text_free(&notes);
	}
}
END_TEST

START_TEST(lines_have_a_limit_and_are_text)
{
	static char line[MAX_LINE + 1];
	struct text tail = { 0 }, notes = { 0 };
	struct error err;

	memset(line, ' ', sizeof(line));
	ck_assert_int_eq(lines_feed(&tail, line, MAX_LINE, true, note_line, &notes, &err), 0);
	ck_assert_int_eq(lines_feed(&tail, line, MAX_LINE, false, note_line, &notes, &err), 0);
	ck_assert_int_eq(lines_feed(&tail, line, 1, false, note_line, &notes, &err), -1);
	ck_assert_int_eq(err.code, E2BIG);
	ck_assert_uint_eq(tail.length, 0);
	for (const char *bad = "\x01\x1b\x7f\xc3\xff";; bad++) {
		line[1] = *bad;
		ck_assert_int_eq(lines_feed(&tail, line, 3, true, note_line, &notes, &err), -1);
		ck_assert_int_eq(err.code, EINVAL);
		if (!*bad)
			break;
	}
	text_free(&notes);
}
END_TEST

static void random_argument(char *argument, unsigned *seed)
{
	static const char letters[] = "an \t\"\"''\\;#=~\n";
	const int length = 1 + rand_r(seed) % 8;

	for (int i = 0; i < length; i++)
		argument[i] = letters[(size_t)rand_r(seed) % strlen(letters)];
	argument[length] = '\0';
}

START_TEST(quoted_arguments_come_back_whole)
{
	unsigned seed = 1;

	for (int i = 0; i < 100000; i++) {
		struct text line = { 0 }, notes = { 0 }, expected = { 0 };
		char first[16], second[16];
		struct error err;

		random_argument(first, &seed);
		random_argument(second, &seed);
		text_add(&line, "set ");
		argument_quote(&line, first);
		text_add(&line, "; filter ");
		argument_quote(&line, second);
		text_printf(&expected, "[set|%s][filter|%s]/", first, second);
		if (note_line(line.data, line.length, &notes, &err) < 0 ||
		    strcmp(notes.data, expected.data) != 0)
			ck_abort_msg("%s does not give %s", line.data, expected.data);
		text_free(&line);
		text_free(&notes);
		text_free(&expected);
	}
}
END_TEST

static const struct {
	const struct amount_unit *units;
	const char *typed, *printed;
} amounts[] = {
	{ time_units, "100ms", "100ms" },
	{ time_units, "1.5 S", "1500ms" },
	{ time_units, ".25s", "250ms" },
	{ time_units, "2min", "120s" },
	{ time_units, "100", NULL },
	{ time_units, "-1s", NULL },
	{ time_units, "s", NULL },
	{ time_units, "1.2.3s", NULL },
	{ size_units, "16MiB", "16M" },
	{ size_units, "4097", "4097" },
	{ size_units, "0.5m", "512K" },
	{ rate_units, "1kHz", "1000" },
	{ size_units, "99999999999999999999999999999999999999999G", "18446744073709551615" },
};

START_TEST(amounts_take_units)
{
	struct text printed = { 0 };
	uint64_t amount;

	ck_assert_int_eq(amount_parse(amounts[_i].typed, amounts[_i].units, &amount),
			 amounts[_i].printed != NULL);
	if (amounts[_i].printed)
		amount_print(&printed, amounts[_i].units, amount);
	ck_assert_pstr_eq(printed.data, amounts[_i].printed);
	text_free(&printed);
}
END_TEST

static const char *const cpu_lists[][2] = {
	{ "0-3,8", "0-3,8" }, { " 8, 0 - 2 3", "0-3,8" }, { "63-64,4095", "63-64,4095" },
	{ "3-1", NULL },      { "4096", NULL },		  { "1-", NULL },
	{ "-1", NULL },	      { "0,,1", NULL },		  { "a", NULL },
};

START_TEST(cpu_lists_read_as_the_kernel_writes_them)
{
	struct text printed = { 0 };
	struct cpuset set;
	struct error err;

	if (cpuset_parse(&set, cpu_lists[_i][0], &err) == 0)
		cpuset_print(&set, &printed);
	ck_assert_pstr_eq(printed.data, cpu_lists[_i][1]);
	text_free(&printed);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, lines_split_into_commands, 0, ARRAY_LEN(spellings));
	tcase_add_test(tests, buffered_writes_may_end_anywhere);
	tcase_add_test(tests, lines_have_a_limit_and_are_text);
	tcase_add_test(tests, quoted_arguments_come_back_whole);
	tcase_add_loop_test(tests, amounts_take_units, 0, ARRAY_LEN(amounts));
	tcase_add_loop_test(tests, cpu_lists_read_as_the_kernel_writes_them, 0,
			    ARRAY_LEN(cpu_lists));
}

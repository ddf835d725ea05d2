/* Symbol tables from valid, untidy and damaged files. */
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/text.h"
#include "pmc/elf/binary.h"
#include "pmc/elf/demangle.h"
#include "pmc/elf/sandbox.h"
#include "pmc/sample/maps.h"
#include "pmc/symbol/symbols.h"
#include "test/sample/memory_file.h"
#include "test/support/unit.h"

#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

enum {
	BUDGET = 1 << 20
};

static const char *name_at(const struct symtab *table, uint64_t address)
{
	const struct symbol *symbol = symtab_find(table, address);

	return symbol ? table->names + symbol->name : "-";
}

static struct symtab parse(void (*read)(struct symtab *, int, size_t), const char *text,
			   size_t budget)
{
	struct symtab table = { 0 };
	const int fd = memory_file(text, strlen(text));

	read(&table, fd, budget);
	close(fd);
	return table;
}

START_TEST(a_jit_map_may_be_sloppy)
{
	struct symtab table = parse(symtab_read_jit_map,
				    "\xef\xbb\xbf"
				    "0x1000 0x20 first one \r\n\nzz 1 bad\n2000 0 empty\n"
				    "2100 10\n 3000\t10  last",
				    BUDGET);

	ck_assert_uint_eq(table.count, 2);
	ck_assert_str_eq(name_at(&table, 0xfff), "-");
	ck_assert_str_eq(name_at(&table, 0x101f), "first one");
	ck_assert_str_eq(name_at(&table, 0x1020), "-");
	ck_assert_str_eq(name_at(&table, 0x3000), "last");
	symtab_free(&table);
}
END_TEST

START_TEST(an_address_belongs_to_the_last_line_that_covers_it)
{
	unsigned seed = (unsigned)_i, owners[0x240] = { 0 };
	struct text map = { 0 };

	for (unsigned line = 1; line <= 60; line++) {
		const unsigned start = (unsigned)rand_r(&seed) % 0x200;
		const unsigned size = 1 + (unsigned)rand_r(&seed) % 0x40;

		text_printf(&map, "%x %x %u\n", start, size, line);
		for (unsigned at = start; at < start + size; at++)
			owners[at] = line;
	}
	text_add(&map, "fffffffffffffff0 100 wraps\n");
	struct symtab table = parse(symtab_read_jit_map, map.data, BUDGET);

	for (size_t at = 0; at < ARRAY_LEN(owners); at++)
		ck_assert_uint_eq(strtoul(name_at(&table, at), NULL, 10), owners[at]);
	ck_assert_str_eq(name_at(&table, UINT64_MAX - 1), "wraps");
	symtab_free(&table);
	text_free(&map);
}
END_TEST

START_TEST(a_huge_jit_map_is_cut_at_its_budget)
{
	struct symtab table = { 0 };
	const int fd = memory_file("10 10 f\n", 8);

	ck_assert_int_eq(ftruncate(fd, INT64_C(1) << 40), 0);
	symtab_read_jit_map(&table, fd, BUDGET);
	ck_assert_str_eq(name_at(&table, 0x10), "f");
	ck_assert_uint_le(symtab_bytes(&table), BUDGET);
	symtab_free(&table);
	close(fd);
}
END_TEST

START_TEST(a_map_is_cut_between_lines)
{
	struct text map = { 0 };

	for (unsigned line = 0; line < 1000; line++)
		text_printf(&map, "%x 1 %0200u\n", line, line);
	struct symtab table = parse(symtab_read_jit_map, map.data, map.length);

	ck_assert_uint_gt(table.count, 400);
	ck_assert_uint_lt(table.count, 1000);
	ck_assert_uint_eq(strlen(name_at(&table, table.count - 1)), 200);
	symtab_free(&table);
	text_free(&map);
}
END_TEST

START_TEST(a_jit_map_that_lacked_a_name_is_read_again)
{
	const struct dso dso = { DSO_JIT, .path = "//anon", .jit_pid = getpid(), .pin = -1 };
	const struct frame frame = { FRAME_USER,
				     0x10,
				     { .mapping = &(struct mapping){ .dso = &dso } } };
	struct name_pool names = { 0 };
	struct symbols symbols;
	struct error err;
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	unlink(path);
	symbols_init(&symbols, &(struct caller){ .uid = getuid() }, &names);
	ck_assert_str_eq(symbols_name(&symbols, &frame, &err), "[anon]");
	FILE *map = fopen(path, "wx");
	ck_assert(map && fputs("10 1 compiled\n", map) >= 0 && fclose(map) == 0);
	symbols_refresh(&symbols);
	const char *name = symbols_name(&symbols, &frame, &err);
	unlink(path);
	ck_assert_str_eq(name, "compiled");
	symbols_free(&symbols);
	name_pool_free(&names);
}
END_TEST

START_TEST(kallsyms_gives_only_text_symbols)
{
	struct symtab table = parse(symtab_read_kallsyms,
				    "0000000000000000 T hidden\nffffffff81000000 T core\n"
				    "ffffffff81000010 D data\nffffffffc0000000 t extra\t[module]\n",
				    BUDGET);

	ck_assert_str_eq(name_at(&table, 1), "-");
	ck_assert_str_eq(name_at(&table, 0xffffffff81000011), "core");
	ck_assert_str_eq(name_at(&table, 0xffffffffb0000000), "-");
	ck_assert_str_eq(name_at(&table, 0xffffffffc0000001), "extra");
	symtab_free(&table);
}
END_TEST

START_TEST(only_the_inside_of_a_module_is_free_of_trampolines)
{
	struct kallsyms kallsyms = { .text_start = 0x1000, .text_end = 0x2000 };

	kallsyms.binary.table = parse(symtab_read_kallsyms,
				      "1000 T core\n20000 t last\t[a]\n10000 t first\t[a]\n"
				      "30000 t other\t[b]\n40000 t one\t[__builtin__ftrace]\n"
				      "50000 t two\t[__builtin__ftrace]\n"
				      "60000 t bpf_a\t[bpf]\n70000 t bpf_b\t[bpf]\n",
				      BUDGET);
	ck_assert_int_eq(kallsyms_scope(&kallsyms, 0x1fff), KERNEL_TEXT);
	ck_assert_int_eq(kallsyms_scope(&kallsyms, 0x1ffff), KERNEL_LOADED);
	ck_assert_str_eq(name_at(&kallsyms.binary.table, 0x1ffff), "first");
	for (uint64_t address = 0x28000; address < 0x80000; address += 0x10000)
		ck_assert_int_eq(kallsyms_scope(&kallsyms, address), KERNEL_TRAMPOLINES);
	symtab_free(&kallsyms.binary.table);
}
END_TEST

START_TEST(a_region_keeps_the_blanks_in_its_path)
{
	char line[] = "5600-5800 r-xp 00001000 fe:10 1234     /bin/a b (deleted)\n";
	char cut[] = "5600-5800 r-x";
	struct region region;

	ck_assert(region_parse(&region, line));
	ck_assert(region.executable && region.start == 0x5600 && region.end == 0x5800);
	ck_assert(region.offset == 0x1000 && region.inode == 1234);
	ck_assert_uint_eq(region.device, makedev(0xfe, 0x10));
	ck_assert_str_eq(region.name, "/bin/a b (deleted)");
	ck_assert(!region_parse(&region, cut));
}
END_TEST

static size_t read_source(const char *name, char *bytes, size_t room)
{
	const int fd = open(source_path(name), O_RDONLY);
	const ssize_t size = read(fd, bytes, room);

	ck_assert_int_gt(size, 0);
	close(fd);
	return (size_t)size;
}

/* Returns 0, or the errno of the failure. */
static int read_in_parser(struct binary *binary, enum parser_task task, int fd, size_t budget)
{
	struct parser parser;
	struct error err = { 0 };

	ck_assert(parser_open(&parser, &err) == 0 && parser_give(&parser, fd, &err) == 0);
	close(fd);
	binary_read(binary, &parser, task, 0, &(struct binary_request){ .budget = budget }, &err);
	parser_close(&parser);
	return err.code;
}

static size_t count_symbols(const char *bytes, size_t size, off_t file_size, size_t budget)
{
	struct binary binary;
	const int fd = memory_file(bytes, size);

	if (file_size)
		ck_assert_int_eq(ftruncate(fd, file_size), 0);
	read_in_parser(&binary, PARSE_BINARY, fd, budget);

	const size_t count = binary.table.count;
	binary_free(&binary);
	return count;
}

START_TEST(an_elf_file_may_be_cut_or_damaged)
{
	char bytes[4096];
	const size_t size = read_source(_i ? "test/sample/elf/narrow" : "test/sample/elf/wide",
					bytes, sizeof(bytes));

	ck_assert_uint_eq(count_symbols(bytes, size, 0, BUDGET), 3);
	ck_assert_uint_eq(count_symbols(bytes, size, 0, 16), 0);
	for (size_t at = 0; at < size; at += size / 12) {
		ck_assert_uint_eq(count_symbols(bytes, at, 0, BUDGET), 0);
		bytes[at] ^= (char)0xff;
		ck_assert_uint_le(count_symbols(bytes, size, 0, BUDGET), size / sizeof(Elf32_Sym));
		bytes[at] ^= (char)0xff;
	}
}
END_TEST

/*
 * The files have four functions from 0x1000: `sized`, `sizeless`, one without a name, and after a
 * byte of padding another, whose CIE has a personality routine.
 */
START_TEST(unwind_tables_bound_the_functions_that_have_no_name)
{
	char bytes[4096], map[12] = "";
	const size_t size =
		read_source(_i ? "test/sample/elf/unwind-narrow" : "test/sample/elf/unwind-wide",
			    bytes, sizeof(bytes));
	struct binary binary;

	ck_assert_int_eq(read_in_parser(&binary, PARSE_BINARY, memory_file(bytes, size), BUDGET),
			 0);
	for (size_t i = 0; i < sizeof(map) - 1; i++) {
		const struct symbol *symbol = symtab_find(&binary.table, 0x1000 + i);

		map[i] = (char)(!symbol			  ? '-'
				: symbol->name == NO_NAME ? '0' + (int)(symbol->start - 0x1000)
							  : binary.table.names[symbol->name + 4]);
	}
	ck_assert_str_eq(map, "dll333-7777");
	binary_free(&binary);
}
END_TEST

START_TEST(a_reply_may_not_have_too_long_a_name)
{
	struct {
		struct binary header;
		struct symbol symbol;
		char names[MAX_SYMBOL_NAME + 2];
	} reply = { .header.table = { .count = 1, .names_size = sizeof(reply.names) } };
	struct parser parser = PARSER_CLOSED;
	struct binary binary;
	struct error err = { 0 };

	memset(reply.names, 'a', MAX_SYMBOL_NAME + (size_t)_i);
	parser.channel = memory_file((const void *)&reply, sizeof(reply));
	parser.deadline_ns = clock_now_ns() + 60 * NS_PER_S;
	binary_receive(&binary, &parser, BUDGET, &err);
	ck_assert_int_eq(err.code, _i ? ENOEXEC : 0);
	binary_free(&binary);
	parser_close(&parser);
}
END_TEST

START_TEST(a_dso_is_not_added_wrongly_without_descriptors)
{
	struct dsos dsos = { 0 };
	const struct mapping_task task = { getpid(), getpid(), .root = NULL };
	const struct region gone = { .name = "/a (deleted)", .device = 1 };
	struct rlimit usual;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
	const bool added = dsos_add_jit(&dsos, &task) || dsos_add(&dsos, &gone, &task);
	const int code = regions_visit(0, NULL, NULL);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
	ck_assert(!added);
	ck_assert_int_eq(code, EMFILE);
	ck_assert(dsos_add_jit(&dsos, &task) && dsos_add(&dsos, &gone, &task));
	dsos_free(&dsos);
}
END_TEST

START_TEST(a_mount_elsewhere_does_not_hide_the_file_of_a_process_that_has_gone)
{
	const struct mapping_task gone = { INT_MAX, INT_MAX, .wall_ns = NEVER };
	char *path = realpath("/proc/self/exe", NULL);
	struct dsos dsos = { 0 };
	struct stat file;
	int status;

	need_root();
	ck_assert_int_eq(stat(path, &file), 0);
	const struct region region = { .device = file.st_dev, .inode = file.st_ino, .name = path };
	const pid_t child = fork();
	if (child == 0) {
		bool works = unshare(CLONE_NEWNS) == 0 &&
			     mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;

		for (int i = 0; works && i < 100; i++)
			works = mount("none", "/tmp", "tmpfs", 0, NULL) == 0 && umount("/tmp") == 0;
		_exit(!works);
	}
	ck_assert_int_gt(child, 0);
	do
		dsos_add(&dsos, &region, &gone);
	while (waitpid(child, &status, WNOHANG) == 0);
	if (status)
		skip("needs a mount namespace");
	ck_assert_uint_eq(dsos.count, 1);
	ck_assert_uint_eq(dsos.list[0]->stamp.size, file.st_size);
	dsos_free(&dsos);
	free(path);
}
END_TEST

START_TEST(a_sparse_file_cannot_claim_millions_of_sections)
{
	union {
		char bytes[4096];
		Elf64_Ehdr header;
	} file;
	const size_t size = read_source("test/sample/elf/wide", file.bytes, sizeof(file));
	const Elf64_Shdr first = { .sh_size = 500000000 };

	file.header.e_shnum = 0;
	memcpy(file.bytes + file.header.e_shoff, &first, sizeof(first));
	ck_assert_uint_eq(count_symbols(file.bytes, size, INT64_C(40) << 30, BUDGET), 0);
}
END_TEST

START_TEST(a_demangled_name_is_cut_at_the_limit)
{
	struct text bomb = { 0 };
	char name[MAX_SYMBOL_NAME + 1];

	/* Each template argument is a pair of the one before. */
	text_add(&bomb, "_Z1fI1pIiiE");
	for (int i = 1; i < 36; i++)
		text_printf(&bomb, "S0_IS%1$c_S%1$c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i]);
	text_add(&bomb, "Evv");
	demangle(name, bomb.data);
	ck_assert_uint_eq(strlen(name), MAX_SYMBOL_NAME);
	ck_assert_mem_eq(name, "f<p<int, int>, p<p<int, int>, p<int, int> >", 43);
	text_free(&bomb);

	demangle(name, "_Zebra");
	ck_assert_str_eq(name, "_Zebra");
}
END_TEST

START_TEST(a_parser_demangles_all_but_what_takes_too_long)
{
	struct text map = { 0 };
	struct binary binary;

	text_add(&map, "1 1 _RNvMINtC1a1bFGzzzzzzzzzz_EuEu1c\n"
		       "2 1 _RNvMCs6GmmlP4bgsG_1rNtB2_10CFGBuilder4walk\n"
		       "3 1 _ZN4shop4ringEv@plt\n4 1 _ZN6solverIJ");
	for (int i = 0; i < 120; i++)
		text_printf(&map, "3tagILi%dEE", i);
	text_add(&map, "EE4stepEv\n");
	ck_assert_int_eq(
		read_in_parser(&binary, PARSE_JIT_MAP, memory_file(map.data, map.length), BUDGET),
		0);
	ck_assert_str_eq(name_at(&binary.table, 1), "_RNvMINtC1a1bFGzzzzzzzzzz_EuEu1c");
	ck_assert_str_eq(name_at(&binary.table, 2), "<r::CFGBuilder>::walk");
	ck_assert_str_eq(name_at(&binary.table, 3), "shop::ring@plt");
	ck_assert_mem_eq(name_at(&binary.table, 4), "solver<tag<0>, tag<1>", 21);
	binary_free(&binary);
	text_free(&map);
}
END_TEST

/* The child reports by its status, which is all that it can do. */
START_TEST(a_sandbox_leaves_only_the_open_descriptors)
{
	const pid_t parent = getpid(), child = fork();
	int status;

	if (child == 0) {
		if (!sandbox_drop_privileges() || !geteuid() || !sandbox_confine(64 << 20))
			_exit(1);
		const bool confined =
			access("/", F_OK) < 0 && errno == EPERM && syscall(SYS_getppid) != parent &&
			mmap(NULL, 128 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
				MAP_FAILED;
		_exit(confined ? 0 : 2);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_jit_map_may_be_sloppy);
	tcase_add_loop_test(tests, an_address_belongs_to_the_last_line_that_covers_it, 0, 3);
	tcase_add_test(tests, a_huge_jit_map_is_cut_at_its_budget);
	tcase_add_test(tests, a_map_is_cut_between_lines);
	tcase_add_test(tests, a_jit_map_that_lacked_a_name_is_read_again);
	tcase_add_test(tests, kallsyms_gives_only_text_symbols);
	tcase_add_test(tests, only_the_inside_of_a_module_is_free_of_trampolines);
	tcase_add_test(tests, a_region_keeps_the_blanks_in_its_path);
	tcase_add_loop_test(tests, an_elf_file_may_be_cut_or_damaged, 0, 2);
	tcase_add_loop_test(tests, unwind_tables_bound_the_functions_that_have_no_name, 0, 2);
	tcase_add_loop_test(tests, a_reply_may_not_have_too_long_a_name, 0, 2);
	tcase_add_test(tests, a_dso_is_not_added_wrongly_without_descriptors);
	tcase_add_test(tests, a_mount_elsewhere_does_not_hide_the_file_of_a_process_that_has_gone);
	tcase_add_test(tests, a_sparse_file_cannot_claim_millions_of_sections);
	tcase_add_test(tests, a_demangled_name_is_cut_at_the_limit);
	tcase_add_test(tests, a_parser_demangles_all_but_what_takes_too_long);
	tcase_add_test(tests, a_sandbox_leaves_only_the_open_descriptors);
}

/* An ELF file, inside a parser: its symbols, PLT and .eh_frame, and the rules for unwinding it. */

/* serve_cfi never returns and frees nothing, so its parts are called here. */
#include "pmc/base/clock.h"
#include "pmc/elf/cfi_scan.c" // NOLINT(bugprone-suspicious-include)
#include "pmc/elf/eh_frame.h"
#include "pmc/elf/elf_symbols.h"
#include "test/fuzz/fuzz.h"
#include "test/sample/memory_file.h"

#include <elfutils/libdwfl.h>

static Dwfl *session;

/* A parser leaves its memory to its exit. The most of that is libdwfl's, which is freed here. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
Dwfl *__real_dwfl_begin(const Dwfl_Callbacks *callbacks);
Dwfl *__wrap_dwfl_begin(const Dwfl_Callbacks *callbacks);
int __lsan_is_turned_off(void);
const char *__asan_default_options(void);
void __wrap_exit_on_errno(void);

Dwfl *__wrap_dwfl_begin(const Dwfl_Callbacks *callbacks)
{
	return session = __real_dwfl_begin(callbacks);
}

int __lsan_is_turned_off(void)
{
	return 1;
}

/* libdw allocates for any register that a file names. A parser would end at its limit on memory. */
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

void __wrap_exit_on_errno(void)
{
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void check_rules(const struct binary *binary, const struct elf_file *file)
{
	Elf *elf = elf_memory(binary->frames, binary->frames_size);
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	const struct cfi_tables tables = { { dwarf_getcfi_elf(elf), dwarf_getcfi(dwarf) } };
	struct eh_frame section = eh_frame_open(file);
	struct cfi_rule rule;
	/* A file can make each rule slow to find, and a parser has a time limit for that. */
	const uint64_t deadline_ns = clock_now_ns() + 5 * NS_PER_MS;

	for (uint64_t start, size; eh_frame_next(&section, &start, &size);)
		for (uint64_t at = start; at - start < size && clock_now_ns() < deadline_ns;) {
			at = find_rule(&tables, at, &rule);
			/* The daemon would refuse every rule of the file. */
			if (rule.cfa.base >= REG_CFA || rule.pc.base >= REG_COUNT ||
			    rule.frame.base >= REG_COUNT || rule.spare.base >= REG_COUNT)
				abort();
		}
	dwarf_cfi_end(tables.tables[0]);
	dwarf_end(dwarf);
	elf_end(elf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int fd = memory_file(data, size);
	struct binary binary = { 0 };
	struct elf_file file;

	/* Only libdwfl reads the dynamic segment. The sandbox is there because it trusts it. */
	if (size > sizeof(Elf64_Ehdr) &&
	    pwrite(fd, "\0", 2,
		   data[EI_CLASS] == ELFCLASS32 ? offsetof(Elf32_Ehdr, e_phnum)
						: offsetof(Elf64_Ehdr, e_phnum)) != 2)
		abort();
	if (elf_file_open(&file, fd, size)) {
		elf_symbols_read(&binary.table, &file);
		cfi_extract(&binary, &file);
	}
	for (size_t i = 0; i < binary.table.count; i++)
		if (symtab_find(&binary.table, binary.table.symbols[i].start) !=
		    &binary.table.symbols[i])
			abort();
	if (binary.frames_size)
		check_rules(&binary, &file);
	binary_free(&binary);
	dwfl_end(session);
	session = NULL;
	elf_end(file.elf);
	close(fd);
	return 0;
}

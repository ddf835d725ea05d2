#include "pmc/elf/elf_symbols.h"

#include "pmc/base/array.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/text.h"
#include "pmc/elf/eh_frame.h"
#include "pmc/elf/parser_main.h"
#include "pmc/elf/plt.h"

#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <sys/param.h>

struct elf_function {
	uint64_t start, size;
	const char *name; /* NULL for an FDE */
	uint32_t rank;	  /* among those with the same start, the highest wins */
	bool is_sized;	  /* if not, `size` reaches the end of the section */
};

struct elf_functions {
	struct elf_function *list;
	size_t count;
	struct pairmap latest; /* by start, the index in `list` plus 1 */
	struct pairmap ifuncs; /* their names, by the address of the resolver */
};

/* Most functions come several times: as an FDE, from two tables, and under aliases. */
static void add(struct elf_functions *functions, const struct elf_function *function)
{
	size_t *latest = pairmap_add(&functions->latest, function->start, 0);

	if (!latest || !ARRAY_GROW(functions->list, functions->count))
		_exit(PARSER_NO_MEMORY);

	struct elf_function *twin = *latest ? &functions->list[*latest - 1] : NULL;
	if (twin && twin->size == function->size && function->is_sized &&
	    (twin->is_sized || !twin->name)) {
		if (function->rank >= twin->rank)
			*twin = *function;
		return;
	}
	functions->list[functions->count++] = *function;
	*latest = functions->count;
}

/* Ranks the aliases of a function as perf's choose_best_symbol does, and NAME@@V over NAME@V. */
static uint32_t rank(const GElf_Sym *symbol, const char *name)
{
	const uint32_t length = (uint32_t)strnlen(name, 255);
	const uint32_t underscores = (uint32_t)MIN(strspn(name, "_"), 15);
	const char *version = strchr(name, '@');

	return (GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE ? 1U << 15 : 0) |
	       (GELF_ST_BIND(symbol->st_info) != STB_WEAK ? 1U << 14 : 0) |
	       (GELF_ST_BIND(symbol->st_info) == STB_GLOBAL ? 1U << 13 : 0) |
	       (15 - underscores) << 9 | (!version || version[1] == '@' ? 1U << 8 : 0) | length;
}

/* Assemblers leave functions untyped, but so are Arm's mapping symbols, and labels for annobin. */
static bool is_code_label(const GElf_Sym *symbol, const char *name, const GElf_Shdr *section)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE && section->sh_flags & SHF_EXECINSTR &&
	       !strchr("$.", *name);
}

/* `address` is in terms of the main file, and `elf` is the one that holds the symbol. */
static void add_symbol(struct elf_functions *functions, Elf *elf, const GElf_Sym *symbol,
		       size_t section_index, uint64_t address, const char *name)
{
	const unsigned type = GELF_ST_TYPE(symbol->st_info);
	GElf_Shdr section = { 0 };

	if (!name || !*name || symbol->st_shndx == SHN_UNDEF)
		return;
	gelf_getshdr(elf_getscn(elf, section_index), &section);
	if (type != STT_FUNC && type != STT_GNU_IFUNC && !is_code_label(symbol, name, &section))
		return;

	const uint64_t into = symbol->st_value - section.sh_addr;
	const uint64_t rest = into < section.sh_size ? section.sh_size - into : 0;
	const struct elf_function function = { address, symbol->st_size ? symbol->st_size : rest,
					       name, rank(symbol, name), symbol->st_size > 0 };
	if (function.size)
		add(functions, &function);
	if (type == STT_GNU_IFUNC) {
		struct elf_function *best = pairmap_add(&functions->ifuncs, address, 0);

		exit_unless_allocated(best);
		if (function.rank > best->rank)
			*best = function;
	}
}

static int give_elf(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base,
		    char **path, Elf **elf)
{
	(void)module, (void)name, (void)base, (void)path;
	*elf = *user_data;
	return -1;
}

/* The daemon finds debug files, with the reader's rights. libdw's own search may use debuginfod. */
static int find_nothing(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base,
			const char *path, const char *link, GElf_Word crc, char **found)
{
	(void)module, (void)user_data, (void)name, (void)base;
	(void)path, (void)link, (void)crc, (void)found;
	return -1;
}

/* libdwfl takes .symtab, or else .gnu_debugdata and the dynamic symbols, even without sections. */
static void add_module_symbols(struct elf_functions *functions, const struct elf_file *file)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = give_elf,
						  .find_debuginfo = find_nothing };
	Dwfl *session = dwfl_begin(&callbacks);
	Dwfl_Module *module = session ? dwfl_report_module(session, "", 0, UINT64_MAX) : NULL;
	void **user_data;
	Dwarf_Addr bias;

	exit_unless_allocated(module);
	dwfl_module_info(module, &user_data, NULL, NULL, NULL, NULL, NULL, NULL);
	/* Another reference, since libdwfl drops one if it dislikes the file. */
	*user_data = elf_begin(-1, ELF_C_READ, file->elf);
	if (!dwfl_module_getelf(module, &bias))
		return;
	errno = 0;
	const int count = dwfl_module_getsymtab(module);
	exit_unless_allocated(errno != ENOMEM);
	for (int i = 0; i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address;
		GElf_Word section;
		Elf *elf;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &address, &section, &elf, NULL);

		if (name)
			add_symbol(functions, elf, &symbol, section, address - bias, name);
	}
}

/* Reads a table and its names, which tells an I/O error from damage as libdwfl would not. */
static Elf_Data *read_table(const struct elf_file *file, GElf_Word type, GElf_Shdr *header)
{
	Elf_Data *symbols = elf_file_read(file, elf_file_typed(file, type, header));

	return symbols && elf_file_read(file, elf_getscn(file->elf, header->sh_link)) ? symbols
										      : NULL;
}

/* libdwfl does not check that the last name of a table ends. */
static void end_names(const struct elf_file *file)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		Elf_Scn *linked = elf_getscn(file->elf, header.sh_link);
		const Elf_Data *names = elf_file_read(file, linked);

		if (names && gelf_getshdr(linked, &header) && !(header.sh_flags & SHF_COMPRESSED))
			((char *)names->d_buf)[names->d_size - 1] = '\0';
	}
}

static void add_symbols(struct elf_functions *functions, const struct elf_file *file)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	const bool has_symtab = read_table(file, SHT_SYMTAB, &header);
	Elf_Data *exported = read_table(file, SHT_DYNSYM, &header);

	end_names(file);
	add_module_symbols(functions, file);
	/* A .symtab that was stripped in part can lack what .dynsym has. */
	for (int i = 0; has_symtab && gelf_getsym(exported, i, &symbol); i++)
		add_symbol(functions, file->elf, &symbol, symbol.st_shndx, symbol.st_value,
			   elf_strptr(file->elf, header.sh_link, symbol.st_name));
}

static void add_stub(const struct plt_stub *stub, void *context)
{
	struct elf_functions *functions = context;
	const struct elf_function *ifunc = pairmap_find(&functions->ifuncs, stub->resolver, 0);
	const char *callee = stub->callee ? stub->callee : ifunc ? ifunc->name : NULL;
	char *name;

	if (!callee || !*callee)
		return;
	exit_unless_allocated(asprintf(&name, "%s@plt", callee) >= 0);
	add(functions, &(struct elf_function){ stub->start, stub->size, name, 0, true });
}

static int by_start_and_rank(const void *left, const void *right)
{
	const struct elf_function *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->rank > b->rank) - (a->rank < b->rank);
}

/* A symbol without a size ends where anything else starts, or with the FDE that it lies in. */
static void bound_sizeless(struct elf_functions *functions)
{
	struct elf_function *list = functions->list;
	uint64_t fde_end = 0;

	for (size_t i = 0, next = 0; i < functions->count; i++) {
		while (next < functions->count && list[next].start <= list[i].start)
			next++;
		if (!list[i].name)
			fde_end = list[i].start + list[i].size;
		if (!list[i].name || list[i].is_sized)
			continue;
		if (next < functions->count)
			list[i].size = MIN(list[i].size, list[next].start - list[i].start);
		if (fde_end > list[i].start)
			list[i].size = MIN(list[i].size, fde_end - list[i].start);
	}
}

static void add_names(struct text *names, struct symtab *table,
		      const struct elf_functions *functions, bool sized)
{
	for (size_t i = 0; i < functions->count; i++) {
		const struct elf_function *function = &functions->list[i];

		if (!function->name || function->is_sized != sized)
			continue;
		table->symbols[i].name = (uint32_t)names->length;
		text_append(names, function->name, strlen(function->name) + 1);
		exit_unless_allocated(!names->failed && names->length < NO_NAME);
	}
}

/* Later names win: sized functions over labels, and an inner function over the one around it. */
static void fill_table(struct symtab *table, const struct elf_functions *functions)
{
	struct text names = { 0 };

	for (size_t i = 0; i < functions->count; i++)
		symtab_add(table,
			   &(struct symbol){ functions->list[i].start,
					     (uint32_t)MIN(functions->list[i].size, UINT32_MAX),
					     NO_NAME });
	exit_unless_allocated(!table->failed);
	add_names(&names, table, functions, false);
	add_names(&names, table, functions, true);
	table->names = names.data;
	table->names_size = names.length;
	symtab_flatten(table);
}

void elf_symbols_read(struct symtab *table, const struct elf_file *file)
{
	struct elf_functions functions = { .latest = PAIRMAP_OF(size_t),
					   .ifuncs = PAIRMAP_OF(struct elf_function) };
	struct eh_frame frames = eh_frame_open(file);

	for (uint64_t start, size; eh_frame_next(&frames, &start, &size);)
		add(&functions, &(struct elf_function){ start, size, .name = NULL });
	add_symbols(&functions, file);
	plt_visit(file, add_stub, &functions);
	if (functions.count)
		qsort(functions.list, functions.count, sizeof(*functions.list), by_start_and_rank);
	bound_sizeless(&functions);
	fill_table(table, &functions);
	pairmap_clear(&functions.latest);
	pairmap_clear(&functions.ifuncs);
	free(functions.list);
}

#include "pmc/elf/function.h"

#include "pmc/elf/elf_file.h"

#include <string.h>

enum {
	VERSION_HIDDEN = 0x8000
};

struct function_search {
	struct elf_file file;
	const char *path, *name;
	struct function_offsets *offsets;
	bool saw_indirect;
};

static int fail_unreadable(const struct function_search *search, struct error *err)
{
	if (search->file.out_of_memory || (search->file.read_failed && errno == ENOMEM))
		return fail_memory(err);
	return fail(err, EINVAL,
		    "%.200s is not a whole ELF program or library with at most %d MiB of symbols",
		    search->path, MAX_PROBE_TABLE_BYTES >> 20);
}

static Elf_Scn *find_section(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, header) && header->sh_type == type)
			break;
	return section;
}

/* Returns 0 for an address that is not in the file's code. */
static uint64_t offset_of(Elf *elf, const GElf_Sym *symbol)
{
	GElf_Shdr code;

	if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &code) ||
	    code.sh_type != SHT_PROGBITS || !(code.sh_flags & SHF_EXECINSTR) ||
	    symbol->st_value - code.sh_addr >= code.sh_size)
		return 0;
	return symbol->st_value - code.sh_addr + code.sh_offset;
}

static int add_symbol(struct function_search *search, const GElf_Sym *symbol, struct error *err)
{
	struct function_offsets *offsets = search->offsets;
	const uint64_t offset = offset_of(search->file.elf, symbol);

	search->saw_indirect |= offset && GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
	if (!offset || GELF_ST_TYPE(symbol->st_info) != STT_FUNC)
		return 0;
	for (size_t i = 0; i < offsets->count; i++)
		if (offsets->list[i] == offset)
			return 0;
	if (offsets->count == MAX_PROBE_PLACES)
		return fail(err, E2BIG, "more than %d functions are called %.100s",
			    MAX_PROBE_PLACES, search->name);
	offsets->list[offsets->count++] = offset;
	return 0;
}

static int search_table(struct function_search *search, GElf_Word type, struct error *err)
{
	const size_t size = strlen(search->name) + 1;
	GElf_Shdr header, ignored;
	GElf_Sym symbol;
	struct elf_file *file = &search->file;
	Elf_Scn *section = find_section(file->elf, type, &header);

	if (!section)
		return 0;
	Elf_Scn *versioning =
		type == SHT_DYNSYM ? find_section(file->elf, SHT_GNU_versym, &ignored) : NULL;
	Elf_Data *symbols = elf_file_read(file, section, MAX_PROBE_TABLE_BYTES);
	Elf_Data *versions = elf_file_read(file, versioning, MAX_PROBE_TABLE_BYTES);
	const Elf_Data *names =
		elf_file_read(file, elf_getscn(file->elf, header.sh_link), MAX_PROBE_TABLE_BYTES);
	if (!symbols || !names || (versioning && !versions))
		return fail_unreadable(search, err);
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		GElf_Versym version = 0;

		if (symbol.st_name + size > names->d_size ||
		    memcmp((const char *)names->d_buf + symbol.st_name, search->name, size) != 0)
			continue;
		/* A hidden version may call the default one, and would count twice. */
		if (versions && gelf_getversym(versions, i, &version) && (version & VERSION_HIDDEN))
			continue;
		if (add_symbol(search, &symbol, err) < 0)
			return -1;
	}
	return 0;
}

int function_find(int fd, const char *path, const char *name, struct function_offsets *offsets,
		  struct error *err)
{
	struct function_search search = { .path = path, .name = name, .offsets = offsets };

	offsets->count = 0;
	int result = elf_file_open(&search.file, fd) ? search_table(&search, SHT_SYMTAB, err)
						     : fail_unreadable(&search, err);
	if (result == 0)
		result = search_table(&search, SHT_DYNSYM, err);
	elf_file_close(&search.file);
	if (result < 0)
		return -1;
	if (search.saw_indirect)
		return fail(
			err, EOPNOTSUPP,
			"%.100s only picks a function when a program loads; probe the one it picks",
			name);
	if (offsets->count == 0)
		return fail(err, EINVAL, "%.200s defines no function %.100s; nm lists those it has",
			    path, name);
	return 0;
}

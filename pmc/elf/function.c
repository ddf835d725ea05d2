/* Finds a uprobe's function in an ELF file, which may be hostile. */

#include "pmc/elf/function.h"

#include <gelf.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum {
	VERSION_HIDDEN = 0x8000
};

struct function_search {
	Elf *elf;
	const char *path, *name;
	struct function_offsets *offsets;
	bool saw_indirect;
};

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

/* libelf's own codes are private, but malloc leaves its mark on errno. */
static int fail_unreadable(const char *path, struct error *err)
{
	if (errno == ENOMEM)
		return fail_memory(err);
	return fail(err, EINVAL,
		    "%.200s is not a whole ELF program or library with at most %d MiB of symbols",
		    path, MAX_PROBE_TABLE_BYTES >> 20);
}

/* With e_shnum at 0 the true number is elsewhere, and libelf allocates for however many that is. */
static bool has_plain_header(int fd)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
		return header.narrow.e_shnum && header.narrow.e_phnum != PN_XNUM;
	return header.wide.e_shnum && header.wide.e_phnum != PN_XNUM;
}

static Elf_Data *read_table(Elf_Scn *section)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header) || header.sh_size > MAX_PROBE_TABLE_BYTES ||
	    header.sh_type == SHT_NOBITS || (header.sh_flags & SHF_COMPRESSED))
		return NULL;
	return elf_getdata(section, NULL);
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

static int note_symbol(struct function_search *search, const GElf_Sym *symbol, struct error *err)
{
	struct function_offsets *offsets = search->offsets;
	const uint64_t offset = offset_of(search->elf, symbol);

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
	Elf_Scn *section = find_section(search->elf, type, &header);

	if (!section)
		return 0;
	Elf_Scn *versioning =
		type == SHT_DYNSYM ? find_section(search->elf, SHT_GNU_versym, &ignored) : NULL;
	Elf_Data *symbols = read_table(section), *versions = read_table(versioning);
	const Elf_Data *names = read_table(elf_getscn(search->elf, header.sh_link));
	if (!symbols || !names || (versioning && !versions))
		return fail_unreadable(search->path, err);
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		GElf_Versym version = 0;

		if (symbol.st_name + size > names->d_size ||
		    memcmp((const char *)names->d_buf + symbol.st_name, search->name, size) != 0)
			continue;
		/* An old version may call the present one, and the call would count twice. */
		if (versions && gelf_getversym(versions, i, &version) && (version & VERSION_HIDDEN))
			continue;
		if (note_symbol(search, &symbol, err) < 0)
			return -1;
	}
	return 0;
}

int function_find(int fd, const char *path, const char *name, struct function_offsets *offsets,
		  struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct function_search search = { .path = path, .name = name, .offsets = offsets };

	offsets->count = 0;
	pthread_once(&once, start_libelf);
	errno = 0;
	/* Not mapped, because the file could shrink under the mapping. */
	if (!has_plain_header(fd) || !(search.elf = elf_begin(fd, ELF_C_READ, NULL)))
		return fail_unreadable(path, err);
	const bool failed = search_table(&search, SHT_SYMTAB, err) < 0 ||
			    search_table(&search, SHT_DYNSYM, err) < 0;
	elf_end(search.elf);
	if (failed)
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

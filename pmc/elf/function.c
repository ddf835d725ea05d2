#include "pmc/elf/function.h"

#include "pmc/elf/elf_file.h"
#include "pmc/elf/parser_main.h"

#include <string.h>

enum {
	VERSION_HIDDEN = 0x8000
};

/* The parser's reply. */
struct function_matches {
	uint64_t count; /* MAX_PROBE_PLACES + 1 if there are more */
	uint64_t offsets[MAX_PROBE_PLACES + 1];
	uint32_t is_whole, saw_indirect;
};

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

static void add_symbol(struct function_matches *matches, Elf *elf, const GElf_Sym *symbol)
{
	const uint64_t offset = offset_of(elf, symbol);

	matches->saw_indirect |= offset && GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
	if (!offset || GELF_ST_TYPE(symbol->st_info) != STT_FUNC)
		return;
	for (size_t i = 0; i < matches->count; i++)
		if (matches->offsets[i] == offset)
			return;
	if (matches->count <= MAX_PROBE_PLACES)
		matches->offsets[matches->count++] = offset;
}

static Elf_Data *read_table(const struct elf_file *file, Elf_Scn *section)
{
	GElf_Shdr header;

	return gelf_getshdr(section, &header) && header.sh_size <= MAX_PROBE_TABLE_BYTES
		       ? elf_file_read(file, section)
		       : NULL;
}

/* False if the table is there, but cannot be read. */
static bool search_table(const struct elf_file *file, GElf_Word type, const char *name,
			 struct function_matches *matches)
{
	const size_t size = strlen(name) + 1;
	GElf_Shdr header, ignored;
	GElf_Sym symbol;
	Elf_Scn *section = elf_file_typed(file, type, &header);

	if (!section)
		return true;
	Elf_Scn *versioning =
		type == SHT_DYNSYM ? elf_file_typed(file, SHT_GNU_versym, &ignored) : NULL;
	Elf_Data *symbols = read_table(file, section), *versions = read_table(file, versioning);
	const Elf_Data *names = read_table(file, elf_getscn(file->elf, header.sh_link));
	if (!symbols || !names || (versioning && !versions))
		return false;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		GElf_Versym version = 0;

		if (symbol.st_name + size > names->d_size ||
		    memcmp((const char *)names->d_buf + symbol.st_name, name, size) != 0)
			continue;
		/* A hidden version may call the default one, and would count twice. */
		if (!versions || !gelf_getversym(versions, i, &version) ||
		    !(version & VERSION_HIDDEN))
			add_symbol(matches, file->elf, &symbol);
	}
	return true;
}

void serve_function(int fd, uint64_t size)
{
	struct function_matches matches = { 0 };
	struct elf_file file;
	GElf_Shdr first;
	size_t name_size;

	request_read(&name_size, sizeof(name_size));
	char *name = malloc(name_size);
	exit_unless_allocated(name);
	request_read(name, name_size);
	matches.is_whole = elf_file_open(&file, fd, size) &&
			   gelf_getshdr(elf_getscn(file.elf, 1), &first) &&
			   search_table(&file, SHT_SYMTAB, name, &matches) &&
			   search_table(&file, SHT_DYNSYM, name, &matches);
	reply_write(&matches, sizeof(matches));
	free(name);
}

static int ask_parser(int fd, uid_t user, const char *name, struct function_matches *matches,
		      struct error *err)
{
	const size_t name_size = strlen(name) + 1;
	struct parser parser;
	const bool answered =
		parser_open(&parser, err) == 0 && parser_give(&parser, fd, err) == 0 &&
		parser_start(&parser, PARSE_FUNCTION, user, MAX_PROBE_TABLE_BYTES, err) == 0 &&
		parser_write(&parser, &name_size, sizeof(name_size), err) == 0 &&
		parser_write(&parser, name, name_size, err) == 0 &&
		parser_read(&parser, matches, sizeof(*matches), err) == 0;

	parser_close(&parser);
	return answered ? 0 : -1;
}

int function_find(int fd, uid_t user, const char *path, const char *name,
		  struct function_offsets *offsets, struct error *err)
{
	struct function_matches matches;
	struct error why;

	if (ask_parser(fd, user, name, &matches, &why) < 0)
		return is_shortage(why.code) ? fail_shortage(err, why.code)
					     : fail(err, why.code == ETIMEDOUT ? ETIMEDOUT : EINVAL,
						    "cannot read %.200s: %.150s", path, why.text);
	if (!matches.is_whole)
		return fail(err, EINVAL,
			    "%.200s is not a whole ELF program or library with at most %d MiB of "
			    "symbols",
			    path, MAX_PROBE_TABLE_BYTES >> 20);
	if (matches.count > MAX_PROBE_PLACES)
		return fail(err, E2BIG, "more than %d functions are called %.100s",
			    MAX_PROBE_PLACES, name);
	if (matches.saw_indirect)
		return fail(
			err, EOPNOTSUPP,
			"%.100s only picks a function when a program loads; probe the one it picks",
			name);
	if (matches.count == 0)
		return fail(err, EINVAL, "%.200s defines no function %.100s; nm lists those it has",
			    path, name);
	offsets->count = matches.count;
	memcpy(offsets->list, matches.offsets, sizeof(offsets->list));
	return 0;
}

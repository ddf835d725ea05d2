#include "pmc/elf/binary.h"

#include "pmc/elf/eh_frame.h"

#include <stdlib.h>
#include <string.h>

enum {
	MAX_SMALL_SECTION = 4 << 10,
	MAX_SMALL_SECTIONS = 16, /* of each kind */
	MAX_SECTION_NAMES = 1 << 20,
	RANK_SIZED = 1 << 14,
};

static void read_segments(struct binary *binary, const struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; i < PN_XNUM && gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_LOAD && (header.p_flags & PF_X) &&
		    binary->segment_count < MAX_CODE_SEGMENTS)
			binary->segments[binary->segment_count++] =
				(struct segment){ header.p_offset, header.p_filesz,
						  header.p_vaddr };
}

static void read_build_id(struct binary *binary, Elf_Data *data)
{
	GElf_Nhdr note;
	size_t name, value;

	for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name, &value));)
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp((char *)data->d_buf + name, ELF_NOTE_GNU, note.n_namesz) == 0 &&
		    note.n_descsz <= MAX_BUILD_ID) {
			memcpy(binary->build_id, (char *)data->d_buf + value, note.n_descsz);
			binary->build_id_size = note.n_descsz;
		}
}

/* .gnu_debuglink holds a file name, padding, and a CRC-32 in its last four bytes. */
static void read_debug_link(struct binary *binary, const Elf_Data *data)
{
	if (!data || data->d_size <= sizeof(binary->debug_crc))
		return;

	const size_t room = data->d_size - sizeof(binary->debug_crc);
	const size_t length = strnlen(data->d_buf, room);
	if (length > NAME_MAX || memchr(data->d_buf, '/', length))
		return;
	memcpy(binary->debug_link, data->d_buf, length);
	binary->debug_link[length] = '\0';
	memcpy(&binary->debug_crc, (char *)data->d_buf + room, sizeof(binary->debug_crc));
}

static bool is_named(const Elf_Data *names, const GElf_Shdr *header, const char *name)
{
	return names && header->sh_name + strlen(name) < names->d_size &&
	       strcmp((char *)names->d_buf + header->sh_name, name) == 0;
}

/* Ranks the aliases of a function as perf's choose_best_symbol does. */
static uint32_t rank(const GElf_Sym *symbol, const char *name)
{
	const uint32_t length = (uint32_t)strnlen(name, 255);
	uint32_t underscores = 0;

	while (underscores < 15 && name[underscores] == '_')
		underscores++;
	return (symbol->st_size ? RANK_SIZED : 0) |
	       (GELF_ST_BIND(symbol->st_info) != STB_WEAK ? 1U << 13 : 0) |
	       (GELF_ST_BIND(symbol->st_info) == STB_GLOBAL ? 1U << 12 : 0) |
	       (15 - underscores) << 8 | length;
}

/* A function without a size runs to the next one, or to the end of its section. */
static uint32_t extent(const struct elf_file *file, const GElf_Sym *symbol)
{
	GElf_Shdr header;
	uint64_t size = symbol->st_size;

	if (!size && gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &header))
		size = header.sh_addr + header.sh_size - symbol->st_value;
	return size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
}

/* Symbols count twice against `budget`, being in both the image and the table. */
static void read_symbols(struct symtab *table, struct elf_file *file, Elf_Scn *section,
			 size_t budget)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Data *symbols = elf_file_read(file, section, budget / 2);
	const Elf_Data *names = symbols && gelf_getshdr(section, &header)
					? elf_file_read(file, elf_getscn(file->elf, header.sh_link),
							budget - symbols->d_size)
					: NULL;

	if (!names)
		return;
	table->names = malloc(names->d_size + 1);
	table->failed |= !table->names;
	if (table->failed)
		return;
	table->names_size = names->d_size;
	*(char *)mempcpy(table->names, names->d_buf, names->d_size) = '\0';
	for (int i = 0; !table->failed && gelf_getsym(symbols, i, &symbol); i++) {
		const unsigned type = GELF_ST_TYPE(symbol.st_info);

		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_name >= table->names_size || !table->names[symbol.st_name])
			continue;
		symtab_add(table,
			   &(struct symbol){ symbol.st_value, extent(file, &symbol), symbol.st_name,
					     rank(&symbol, table->names + symbol.st_name) });
	}
	symtab_sort(table);
}

/*
 * Adds the functions that only .eh_frame lists, which is most of a stripped file's. Each also ends
 * any symbol without a size that precedes it.
 */
static void read_unnamed(struct symtab *table, struct elf_file *file, Elf_Scn *section,
			 size_t budget)
{
	const size_t named_count = table->count;
	const Elf_Data *data = symtab_bytes(table) < budget
				       ? elf_file_read(file, section, budget - symtab_bytes(table))
				       : NULL;
	GElf_Shdr header;
	uint64_t start, size;

	if (!data || !gelf_getshdr(section, &header))
		return;

	struct eh_frame frames = { data->d_buf, data->d_size, header.sh_addr,
				   .is_wide = gelf_getclass(file->elf) == ELFCLASS64 };
	while (!table->failed && symtab_bytes(table) < budget &&
	       eh_frame_next(&frames, &start, &size)) {
		const struct symbol *named = symtab_find(
			&(struct symtab){ .symbols = table->symbols, .count = named_count }, start);

		if (size <= UINT32_MAX && !(named && named->rank & RANK_SIZED))
			symtab_add(table, &(struct symbol){ start, (uint32_t)size, NO_NAME, 0 });
	}
	if (table->count > named_count)
		symtab_sort(table);
}

static void read_sections(struct binary *binary, struct elf_file *file, size_t budget)
{
	Elf_Scn *full = NULL, *exported = NULL, *frames = NULL;
	const Elf_Data *names = NULL;
	GElf_Shdr header;
	size_t index;
	unsigned notes = 0, links = 0;

	if (elf_getshdrstrndx(file->elf, &index) == 0)
		names = elf_file_read(file, elf_getscn(file->elf, index), MAX_SECTION_NAMES);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header))
			break;
		if (header.sh_type == SHT_SYMTAB)
			full = section;
		else if (header.sh_type == SHT_DYNSYM)
			exported = section;
		else if (header.sh_type == SHT_NOTE && notes++ < MAX_SMALL_SECTIONS)
			read_build_id(binary, elf_file_read(file, section, MAX_SMALL_SECTION));
		else if (is_named(names, &header, ".eh_frame"))
			frames = section;
		else if (is_named(names, &header, ".gnu_debuglink") && links++ < MAX_SMALL_SECTIONS)
			read_debug_link(binary, elf_file_read(file, section, MAX_SMALL_SECTION));
	}
	binary->stripped = !full;
	if (full || exported)
		read_symbols(&binary->table, file, full ? full : exported, budget);
	if (frames)
		read_unnamed(&binary->table, file, frames, budget);
}

void binary_read(struct binary *binary, int fd, size_t budget)
{
	struct elf_file file;

	if (elf_file_open(&file, fd)) {
		read_segments(binary, &file);
		read_sections(binary, &file, budget);
	}
	binary->table.unread = file.read_failed;
	binary->table.failed |= file.out_of_memory;
	elf_file_close(&file);
}

const struct symbol *binary_find(const struct binary *binary, uint64_t offset)
{
	for (size_t i = 0; i < binary->segment_count; i++) {
		const struct segment *segment = &binary->segments[i];

		if (offset - segment->offset < segment->size)
			return symtab_find(&binary->table,
					   offset - segment->offset + segment->address);
	}
	return NULL;
}

#include "pmc/elf/elf_file.h"

#include "pmc/elf/parser_main.h"

#include <string.h>

bool elf_file_open(struct elf_file *file, int fd, uint64_t size)
{
	const int own_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB;
	GElf_Shdr first;

	elf_version(EV_CURRENT);
	errno = 0; /* libelf's error codes are private */
	file->size = size ? size : MAX_DSO_BYTES;
	file->elf = size <= MAX_DSO_BYTES ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	if (!file->elf || !gelf_getehdr(file->elf, &file->header)) {
		exit_on_errno();
		return false;
	}
	if (!gelf_getshdr(elf_getscn(file->elf, 0), &first))
		exit_on_errno();
	return file->header.e_ident[EI_DATA] == own_order;
}

Elf_Scn *elf_file_typed(const struct elf_file *file, GElf_Word type, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(file->elf, section)))
		if (gelf_getshdr(section, header) && header->sh_type == type)
			break;
	return section;
}

Elf_Scn *elf_file_named(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) < 0 ||
	    !elf_file_read(file, elf_getscn(file->elf, names)))
		return NULL;
	while ((section = elf_nextscn(file->elf, section)))
		if (gelf_getshdr(section, header) &&
		    strcmp(elf_strptr(file->elf, names, header->sh_name) ?: "", name) == 0)
			break;
	return section;
}

Elf_Data *elf_file_read(const struct elf_file *file, Elf_Scn *section)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
	    header.sh_offset > file->size || header.sh_size > file->size - header.sh_offset)
		return NULL;
	errno = 0;
	Elf_Data *data = elf_getdata(section, NULL);
	if (!data)
		exit_on_errno();
	return data && data->d_buf && data->d_size ? data : NULL;
}

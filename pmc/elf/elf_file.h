#pragma once

/* An ELF file inside a parser. It is read, since mapping a sparse file on tmpfs would fill it. */

#include <gelf.h>
#include <stdbool.h>

#define MAX_DSO_BYTES (UINT64_C(64) << 30)

struct elf_file {
	Elf *elf;
	GElf_Ehdr header;
	uint64_t size;
};

/* False unless the file is ELF, in this machine's byte order. A `size` of 0 is unknown. */
bool elf_file_open(struct elf_file *file, int fd, uint64_t size);
/* The first section of this type or name, or NULL. */
Elf_Scn *elf_file_typed(const struct elf_file *file, GElf_Word type, GElf_Shdr *header);
Elf_Scn *elf_file_named(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* A section's contents, or NULL if it is missing, empty or past the end of the file. */
Elf_Data *elf_file_read(const struct elf_file *file, Elf_Scn *section);

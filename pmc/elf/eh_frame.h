#pragma once

/* Lists the address ranges of the functions in .eh_frame, which libdw leaves encoded. */

#include "pmc/elf/elf_file.h"

struct eh_frame {
	const struct elf_file *file;
	Elf_Data *data; /* NULL if there is none */
	uint64_t address;
	uint64_t next; /* the offset of the next record */
};

struct eh_frame eh_frame_open(const struct elf_file *file);
/* Gives the range of the next FDE that can be read, or false at the end. */
bool eh_frame_next(struct eh_frame *section, uint64_t *start, uint64_t *size);

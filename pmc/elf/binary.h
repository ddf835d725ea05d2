#pragma once

/* An ELF file's functions, code segments, build id and debug link, for naming samples. */

#include "pmc/elf/elf_file.h"
#include "pmc/elf/symtab.h"

#include <limits.h>

enum {
	MAX_BUILD_ID = 20,
	MAX_CODE_SEGMENTS = 8,
};

struct binary {
	struct symtab table;
	bool stripped; /* no .symtab, so only exported functions have names */
	struct segment {
		uint64_t offset, size, address;
	} segments[MAX_CODE_SEGMENTS];
	size_t segment_count;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	char debug_link[NAME_MAX + 1];
	uint32_t debug_crc;
};

/* Reads what it can into a zeroed binary. Symbols that need over `budget` bytes are left out. */
void binary_read(struct binary *binary, int fd, size_t budget);
/* The function at this offset in the file, or NULL. */
const struct symbol *binary_find(const struct binary *binary, uint64_t offset);

#pragma once

/* What an ELF file says about its code. Nothing in the file is trusted, or mapped. */

#include "pmc/elf/symtab.h"

#include <limits.h>

#define MAX_DSO_BYTES (UINT64_C(64) << 30)

enum {
	MAX_BUILD_ID = 20,
	MAX_CODE_SEGMENTS = 8,
};

/* All zeroes is an empty one. */
struct binary {
	struct symtab table;
	bool stripped; /* the table names exported functions at most */
	struct segment {
		uint64_t offset, size, address;
	} segments[MAX_CODE_SEGMENTS];
	size_t segment_count;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	char debug_link[NAME_MAX + 1];
	uint32_t debug_crc;
};

/* Reads what it can into an empty binary. Symbols that need over `budget` bytes are left out. */
void binary_read(struct binary *binary, int fd, size_t budget);
/* The function at this offset in the file, or NULL. */
const struct symbol *binary_find(const struct binary *binary, uint64_t offset);

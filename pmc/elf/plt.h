#pragma once

/* Finds the stubs of the procedure linkage table, which have no symbols, on x86-64 and arm64. */

#include "pmc/elf/elf_file.h"

struct plt_stub {
	uint64_t start;
	uint32_t size;
	const char *callee; /* NULL if an ifunc resolver chooses it */
	uint64_t resolver;
};

void plt_visit(const struct elf_file *file,
	       void (*visit)(const struct plt_stub *stub, void *context), void *context);

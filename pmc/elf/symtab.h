#pragma once

/* A table of functions by address, and the text formats that hold one. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_NAME UINT32_MAX

struct symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* an offset into the table's names, or NO_NAME */
};

/* Zero-initialize it. */
struct symtab {
	struct symbol *symbols;
	size_t count;
	char *names;
	size_t names_size;
	bool failed; /* memory ran out */
	bool unread; /* a read of the file failed, so symbols may be missing */
};

void symtab_add(struct symtab *table, const struct symbol *symbol);
/*
 * Call after the last addition. Where symbols overlap, the one whose name comes last in `names`
 * keeps those addresses, and NO_NAME loses to any.
 */
void symtab_flatten(struct symtab *table);
const struct symbol *symtab_find(const struct symtab *table, uint64_t address);
uint64_t symtab_bytes(const struct symtab *table);
void symtab_free(struct symtab *table);

enum {
	MAX_KERNEL_FUNCTION = 256 << 10 /* the size of a kernel symbol whose end is not known */
};

/* These fill an empty table from as much of a file as fits in about `budget` bytes. */
void symtab_read_kallsyms(struct symtab *table, int fd, size_t budget);
/* Lines of "START SIZE NAME" in hex. An address belongs to the last line that covers it. */
void symtab_read_jit_map(struct symtab *table, int fd, size_t budget);

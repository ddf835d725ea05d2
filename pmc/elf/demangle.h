#pragma once

/* Demangles C++ and Rust symbols, without parameters. */

#include "pmc/elf/symtab.h"

enum {
	MAX_SYMBOL_NAME = 1023
};

/* Copies any other symbol, and truncates. A hostile one can take any time, or overflow the stack.
 */
void demangle(char name[MAX_SYMBOL_NAME + 1], const char *symbol);
/* Does a whole table, and leaves mangled what takes too long. Only for a parser: it uses a signal.
 */
void demangle_table(struct symtab *table);

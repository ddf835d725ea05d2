#pragma once

/*
 * Inside a parser, lists the functions of an ELF file: those of its symbol tables and
 * MiniDebugInfo, its PLT stubs, and without names those that only .eh_frame knows.
 */

#include "pmc/elf/elf_file.h"
#include "pmc/elf/symtab.h"

/* Fills an empty table. The names are still mangled. */
void elf_symbols_read(struct symtab *table, const struct elf_file *file);

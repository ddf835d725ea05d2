#pragma once

/* The parsers' side of cfi.h. */

#include "pmc/elf/binary.h"
#include "pmc/elf/elf_file.h"

/* Sets `frames` to an ELF image of only the file's unwind tables, if it has any for this machine.
 */
void cfi_extract(struct binary *binary, const struct elf_file *file);

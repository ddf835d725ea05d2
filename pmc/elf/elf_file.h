#pragma once

/*
 * Opens an untrusted ELF file for libelf, which gets an anonymous mapping of the file's size that
 * holds only the parts read into it. A file that shrinks therefore cannot raise SIGBUS.
 */

#include <gelf.h>
#include <stdbool.h>

#define MAX_DSO_BYTES (UINT64_C(64) << 30)

struct elf_file {
	int fd;
	char *image;
	size_t size;
	Elf *elf;
	bool read_failed, out_of_memory; /* failures that are not the fault of the contents */
};

/* False unless the file is ELF, in this machine's byte order. Close it in either case. */
bool elf_file_open(struct elf_file *file, int fd);
void elf_file_close(struct elf_file *file);
/* A section's contents, or NULL if it is missing, empty, compressed or over `max_bytes`. */
Elf_Data *elf_file_read(struct elf_file *file, Elf_Scn *section, size_t max_bytes);

#pragma once

/* The inside of a parser. It ends at any failure, and frees nothing that lasts until its exit. */

#include "pmc/elf/parser.h"

#include <unistd.h>

/* Its argv[0]. Using it links the parser into a program. */
extern const char parser_name[];

void request_read(void *bytes, size_t size);
void reply_write(const void *bytes, size_t size);
/* Call after a failure. Exits if errno, which was 0 before it, blames the machine and not the file.
 */
void exit_on_errno(void);

static inline void exit_unless_allocated(bool allocated)
{
	if (!allocated)
		_exit(PARSER_NO_MEMORY);
}

/* The tasks. `size` is the file's, or 0 if it cannot be known. */
void serve_binary(int fd, uint64_t size);
void serve_jit_map(int fd, uint64_t size);
void serve_function(int fd, uint64_t size);
void serve_cfi(int fd, uint64_t size);

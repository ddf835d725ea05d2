#pragma once

/* Lists the address ranges of functions from an untrusted .eh_frame section. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct eh_frame {
	const uint8_t *bytes;
	size_t size;
	uint64_t address; /* sh_addr */
	bool is_wide;	  /* ELFCLASS64 */
	size_t next;	  /* the offset of the next record; 0 at first */
};

/* Gives the range of the next FDE that can be read, or false at the end. */
bool eh_frame_next(struct eh_frame *section, uint64_t *start, uint64_t *size);

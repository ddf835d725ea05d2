#pragma once

/* Finds the file offsets of a uprobe's function. */

#include "pmc/base/error.h"

#include <stdint.h>
#include <sys/types.h>

enum {
	MAX_PROBE_PLACES = 16, /* functions of one name */
	/* libelf reads a symbol table whole, and a sparse file can claim any size. */
	MAX_PROBE_TABLE_BYTES = 256 << 20
};

/* Static functions can share a name, so there may be several. */
struct function_offsets {
	uint64_t list[MAX_PROBE_PLACES];
	size_t count;
};

/* Finds at least one, or fails. It starts a parser for `user`. `path` is only for error messages.
 */
int function_find(int fd, uid_t user, const char *path, const char *name,
		  struct function_offsets *offsets, struct error *err);

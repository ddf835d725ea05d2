#pragma once

/* What a parser found in an ELF file or a JIT map, for naming samples. */

#include "pmc/base/state.h"
#include "pmc/elf/parser.h"
#include "pmc/elf/symtab.h"

#include <limits.h>

enum {
	MAX_BUILD_ID = 20,
	MAX_CODE_SEGMENTS = 8,
};

/* A parser sends this, without meaning in its pointers, and then what those point to. */
struct binary {
	struct symtab table; /* demangled; a JIT map fills nothing else */
	struct segment {
		uint64_t offset, size, address;
	} segments[MAX_CODE_SEGMENTS];
	size_t segment_count;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	uint32_t crc; /* of the whole file, if it has no build id */
	uint32_t debug_crc;
	char debug_link[NAME_MAX + 1];
	uint64_t entry;
	char *frames; /* the unwind tables, which only cfi.h's parser looks into */
	size_t frames_size;
};

struct binary_request {
	size_t budget;
	size_t with_frames; /* a flag */
};

/* Starts a parser that has been given a file, and fills `binary` with at most `budget` bytes. */
int binary_read(struct binary *binary, struct parser *parser, enum parser_task task, uid_t user,
		const struct binary_request *request, struct error *err);
/* The second half of that: checks a reply. `binary` is empty after a failure. */
int binary_receive(struct binary *binary, struct parser *parser, size_t budget, struct error *err);
void binary_transfer(struct state_io *io, struct binary *binary);
void binary_free(struct binary *binary);
uint64_t binary_bytes(const struct binary *binary);

/* Whether the files are builds of the same code, by build id or else by checksum. */
bool binaries_match(const struct binary *a, const struct binary *b);
/* Whether nothing at all differs. A build id can be forged, so only this may make one serve for
 * both. */
bool binaries_equal(const struct binary *a, const struct binary *b);
/* Translates an offset in the file to the address that its tables use. False outside its code. */
bool binary_address(const struct binary *binary, uint64_t offset, uint64_t *address);

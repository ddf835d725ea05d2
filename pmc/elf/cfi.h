#pragma once

/*
 * Call frame information. A parser has libdw interpret it, and reduces each row to a rule that
 * takes a few additions to follow. The parser is told only addresses within files, and never sees a
 * stack.
 */

#include "pmc/base/pairmap.h"
#include "pmc/elf/binary.h"

/* DWARF's register numbers. SPARE is the one more that a callee saves and that a CFA may rest on.
 */
#if defined(__aarch64__)
enum {
	CFI_MACHINE = 183, /* EM_AARCH64 */
	REG_SPARE = 19,
	REG_FRAME = 29,
	REG_RETURN = 30,
	REG_STACK = 31,
	REG_PC = 32,
};
#else
enum {
	CFI_MACHINE = 62, /* EM_X86_64 */
	REG_SPARE = 3,
	REG_FRAME = 6,
	REG_STACK = 7,
	REG_PC = 16,
	REG_RETURN = REG_PC,
};
#endif

enum {
	REG_CFA = REG_PC + 1,
	REG_COUNT,
	CFI_BLOCK_BYTES = 1024, /* of code, whose rules are asked for together */
	MAX_CFI_BATCH = 64,	/* blocks */
};

enum cfi_value_kind {
	CFI_UNKNOWN, /* too complex an expression */
	CFI_UNDEFINED,
	CFI_SUM,  /* base + offset */
	CFI_LOAD, /* *(base + offset) + addend */
};

struct cfi_value {
	uint16_t kind, base;
	int32_t offset, addend;
};

enum cfi_rule_kind {
	CFI_ABSENT,
	CFI_CALL,
	CFI_SIGNAL, /* the caller was interrupted, so its address is not a return address */
};

/* How to find the caller's registers, from `start` in the block up to the next rule. */
struct cfi_rule {
	uint16_t start, kind;
	struct cfi_value cfa, pc, frame, spare;
};

struct cfi_block {
	struct cfi_rule *rules;
	size_t count;
};

/* A request. The file's `frames` follow if `image_size` is not 0. */
struct cfi_request {
	uint64_t file; /* numbered in the order in which they were sent */
	uint64_t image_size;
	uint64_t count;
	uint64_t addresses[MAX_CFI_BATCH];
};

/* One parser that serves many files, and is started again whenever it is needed. */
struct cfi_reader {
	struct parser parser;
	struct pairmap files; /* their numbers plus 1, by binary */
	size_t sent_bytes;
	struct parser *forker;
};

void cfi_reader_init(struct cfi_reader *reader, struct parser *forker);
/* Call before any binary that it has been given is freed. It can be used again. */
void cfi_reader_close(struct cfi_reader *reader);
/* Fills a block for each of the request's addresses, or none. `user` and `budget` are parser.h's.
 */
int cfi_read(struct cfi_reader *reader, const struct binary *binary, struct cfi_request *request,
	     struct cfi_block *blocks, uid_t user, size_t budget, struct error *err);
/* Reads and checks one block of a reply. */
int cfi_receive(struct cfi_block *block, struct parser *parser, struct error *err);
/* NULL if no table covers the address. */
const struct cfi_rule *cfi_find(const struct cfi_block *block, uint64_t address);

#pragma once

/* Walks a copy of a user stack, by call frame information and else by frame pointers. */

#include "pmc/elf/cfi.h"
#include "pmc/sample/sample_log.h"

/* A thread's registers and the top of its stack. These are its secrets, and must not be stored. */
struct user_stack {
	uint64_t registers[REG_PC + 1]; /* by DWARF number */
	const uint8_t *bytes;		/* from the stack pointer up */
	size_t size;
	/* The return addresses that the kernel found by frame pointers, from one outside the copy.
	 */
	uint64_t far_frame;
	size_t far_count;
	const uint64_t *far_callers;
};

/* What is known of the code at an address. */
struct code_info {
	enum code_state {
		CODE_UNMAPPED,
		CODE_PENDING,	 /* its file or its rules are being read */
		CODE_UNREADABLE, /* they cannot be */
		CODE_KNOWN,
	} state;
	const struct cfi_rule *rule; /* NULL if it has no tables */
	uint64_t start, end;	     /* of its mapping */
	const struct binary *binary; /* NULL for generated code */
	uint64_t address;	     /* in the binary's terms */
	bool in_vdso;
};

typedef struct code_info code_finder(uint64_t address, void *context);

/* A copy has its arrays after it, in this many bytes. Call user_stack_moved if it is moved. */
size_t user_stack_extra(const struct user_stack *stack);
void user_stack_copy(struct user_stack *copy, const struct user_stack *stack);
void user_stack_moved(struct user_stack *copy);

/* For attr.sample_regs_user; 0 where stacks cannot be unwound. */
uint64_t unwind_register_mask(void);
/* Takes the registers from the order of that mask. */
void unwind_set_registers(struct user_stack *stack, const uint64_t *sampled);
/* Takes the user part of PERF_SAMPLE_CALLCHAIN, once the registers and bytes are set. */
void unwind_set_chain(struct user_stack *stack, const uint64_t *chain, size_t length);
/*
 * Adds the user frames to a sample that has room for MAX_DEPTH, and then TRUNCATED_FRAME unless
 * they are all there. Callers are added only if they lie in code, so no other word of the stack can
 * be. Returns false if CODE_PENDING cut it short.
 */
bool unwind(struct sample *sample, const struct user_stack *stack, code_finder *find,
	    void *context);

#pragma once

/* Names frames for one caller, using only files that the caller may read. Hold no lock. */

#include "pmc/base/name_pool.h"
#include "pmc/elf/binary.h"
#include "pmc/symbol/kallsyms.h"
#include "pmc/symbol/reader.h"

struct symbols {
	struct caller caller;
	struct name_pool *names;
	struct history *history;
	struct pairmap tables; /* by dso; the kernel's key is NULL */
	size_t budget;	       /* bytes left for further tables */
	struct kallsyms *kallsyms;
	enum kernel_scope kernel_scope; /* for which it has been checked */
	bool remembers; /* the names of generated code are kept for symbols_are_current */
	struct pairmap jit_names;
};

/* The most bytes that one reader's tables may take. */
size_t symbols_limit(const struct caller *caller);
/* The names that are returned live in `names`. */
void symbols_init(struct symbols *symbols, const struct caller *caller, struct name_pool *names);
void symbols_free(struct symbols *symbols);
/* Switches to this history. If it is a different one, all tables are dropped. */
void symbols_use(struct symbols *symbols, struct history *history);
/* Drops the tables worth reloading: incomplete ones, and JIT maps that lacked an address. */
void symbols_refresh(struct symbols *symbols);
/*
 * Whether the files would still give this caller the names that they have given. It looks at them
 * all again, and reads the JIT maps that have changed.
 */
bool symbols_are_current(struct symbols *symbols, const struct caller *caller);
/* Frees all but what symbols_are_current needs. Nothing more can be named before symbols_free. */
void symbols_drop_tables(struct symbols *symbols);
uint64_t symbols_bytes(const struct symbols *symbols);

/* The function's name, or a fallback such as [FILE+0xSTART] or [kernel]. NULL on failure. */
const char *symbols_name(struct symbols *symbols, const struct frame *frame, struct error *err);
/* `*binary` is valid until the next call. It is NULL if the mapped file is gone or has changed. */
int symbols_binary(struct symbols *symbols, const struct mapping *mapping,
		   const struct binary **binary, struct error *err);
/* Returns 1 if the mapped file is still at its path, unchanged, or else 0 or -1. */
int symbols_file_is_at_path(struct symbols *symbols, const struct mapping *mapping,
			    struct error *err);
/* Finds the address of _stext, or 0 if the caller may not see kernel addresses. */
int symbols_kernel_start(struct symbols *symbols, uint64_t *start, struct error *err);

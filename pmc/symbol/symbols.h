#pragma once

/* Names frames for one reader, who learns only what it could read itself. Hold no lock. */

#include "pmc/base/name_pool.h"
#include "pmc/symbol/dso_symbols.h"
#include "pmc/symbol/reader.h"

struct symbols {
	struct caller caller;
	struct name_pool *names;
	struct history *history;
	struct pairmap tables; /* by program; the kernel's is under NULL */
	size_t budget;	       /* what is left for more */
};

/* The most bytes that one reader's tables may take. */
size_t symbols_limit(const struct caller *caller);
/* The names that are returned live in `names`. */
void symbols_init(struct symbols *symbols, const struct caller *caller, struct name_pool *names);
void symbols_free(struct symbols *symbols);
/* Frames now come from this history. */
void symbols_use(struct symbols *symbols, struct history *history);
/* Has files that failed read again, and JIT maps that lacked a name, since they grow. */
void symbols_refresh(struct symbols *symbols);
uint64_t symbols_bytes(const struct symbols *symbols);

/* The function, or else "[FILE+0xSTART]", "[FILE]", "[kernel]", "[unknown]" and the like. NULL on
 * failure. */
const char *symbols_name(struct symbols *symbols, const struct frame *frame, struct error *err);
/* Sets `*binary` until the next call, to NULL if the mapped file is no longer to be had. */
int symbols_binary(struct symbols *symbols, const struct mapping *mapping,
		   const struct binary **binary, struct error *err);
/* Finds the address of the kernel's first instruction, or 0 if the reader may not know. */
int symbols_kernel_start(struct symbols *symbols, uint64_t *start, struct error *err);

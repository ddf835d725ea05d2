#pragma once

/* A module is a program's symbols, found and read with a reader's own credentials. */

#include "pmc/base/caller.h"
#include "pmc/elf/binary.h"
#include "pmc/sample/history.h"

struct dso_symbols {
	struct binary binary; /* a JIT map uses the table alone */
	/* Mappings from this wall-clock time on are of this file; NEVER if it was not found. */
	uint64_t since_ns;
	bool incomplete; /* a file failed or did not answer, so another try may find more */
};

/* Fails only without memory, descriptors or threads: a file that fails has no symbols. Hold no
 * lock. */
int dso_symbols_load(struct dso_symbols *dso_symbols, struct history *history,
		     const struct dso *dso, const struct caller *caller, size_t budget,
		     struct error *err);

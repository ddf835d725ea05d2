#pragma once

/* Finds and reads a dso's symbols, with the credentials of the user who reads the samples. */

#include "pmc/base/caller.h"
#include "pmc/elf/binary.h"
#include "pmc/sample/history.h"

struct dso_symbols {
	struct binary binary; /* a JIT map fills only `table` */
	/* The file's last change in CLOCK_REALTIME, or NEVER. Older mappings get no names. */
	uint64_t since_ns;
	bool incomplete; /* an I/O error or a timeout occurred, so a retry may find more */
};

/*
 * Hold no lock. An unreadable file has no symbols; only a lack of memory, descriptors or threads is
 * a failure.
 */
int dso_symbols_load(struct dso_symbols *symbols, struct history *history, const struct dso *dso,
		     const struct caller *caller, size_t budget, struct error *err);

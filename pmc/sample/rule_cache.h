#pragma once

/* The unwinding rules that a bank has had read, and a list of those that it still needs. */

#include "pmc/sample/dso.h"
#include "pmc/sample/unwind.h"

struct rule_cache {
	struct pairmap blocks; /* by binary and address */
	struct pairmap failed; /* by binary: until when its rules are not asked for again */
	struct wanted_block {
		const struct dso *dso;
		uint64_t address;
	} * wanted;
	size_t wanted_count;
	size_t bytes;
	/* By a hash of both. Most return addresses recur, and a search misses the CPU's cache. */
	struct found_rule {
		const struct binary *binary;
		uint64_t address;
		const struct cfi_rule *rule;
	} * found;
};

void rule_cache_init(struct rule_cache *cache);
/* Leaves it empty and usable. */
void rule_cache_clear(struct rule_cache *cache);

/* Sets the state and rule of code in a dso that is kept, and notes a block that is missing. */
void rule_cache_find(struct rule_cache *cache, const struct dso *dso, struct code_info *code);
/* Moves wanted blocks of one file to `request`, and returns its dso. Some must be wanted. */
const struct dso *rule_cache_next(struct rule_cache *cache, struct cfi_request *request);
/* Takes over the answer. Starts afresh rather than pass `max_bytes`. */
void rule_cache_add(struct rule_cache *cache, const struct dso *dso,
		    const struct cfi_request *request, const struct cfi_block *blocks,
		    size_t max_bytes);
/* Instead of an answer: the file has no further rules until then. */
void rule_cache_fail(struct rule_cache *cache, const struct dso *dso, uint64_t until_ns);

/* perf's cache events: a cache, then an operation and a result in either order. */

#include "pmc/base/array.h"
#include "pmc/names/generic.h"
#include "pmc/names/syntax.h"

#include <stdio.h>
#include <string.h>

enum {
	MAX_SYNONYMS = 5,
	LOADS = 1 << PERF_COUNT_HW_CACHE_OP_READ,
	STORES = 1 << PERF_COUNT_HW_CACHE_OP_WRITE,
	PREFETCHES = 1 << PERF_COUNT_HW_CACHE_OP_PREFETCH,
};

/* The tables are indexed by perf_hw_cache_id, perf_hw_cache_op_id and its result id. */
struct cache_word {
	const char *synonyms[MAX_SYNONYMS];
	const char *description;
	unsigned operations;
};

static const struct cache_word caches[] = {
	{ { "L1-dcache", "l1-d", "l1d", "L1-data" },
	  "Level 1 data cache",
	  LOADS | STORES | PREFETCHES },
	{ { "L1-icache", "l1-i", "l1i", "L1-instruction" },
	  "Level 1 instruction cache",
	  LOADS | PREFETCHES },
	{ { "LLC", "L2" }, "Last-level cache", LOADS | STORES | PREFETCHES },
	{ { "dTLB", "d-tlb", "Data-TLB" }, "Data TLB", LOADS | STORES | PREFETCHES },
	{ { "iTLB", "i-tlb", "Instruction-TLB" }, "Instruction TLB", LOADS },
	{ { "branch", "bpu", "btb", "bpc" }, "Branch predictor", LOADS },
	{ { "node" }, "Local memory", LOADS | STORES | PREFETCHES },
};

static const struct cache_word operations[] = {
	{ .synonyms = { "load", "loads", "read" } },
	{ .synonyms = { "store", "stores", "write" } },
	{ .synonyms = { "prefetch", "prefetches", "speculative-read", "speculative-load" } },
};

static const struct cache_word results[] = {
	{ .synonyms = { "refs", "Reference", "ops", "access" } },
	{ .synonyms = { "misses", "miss" } },
};

/* Steps past one of the words and the dash after it. Returns the word's index, or -1. */
static int take_word(const char **at, const struct cache_word *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < MAX_SYNONYMS && words[i].synonyms[j]; j++) {
			const size_t length = strlen(words[i].synonyms[j]);

			if (strncasecmp(*at, words[i].synonyms[j], length) != 0)
				continue;
			const char *end = *at + length;
			if (*end == '\0' || (*end == '-' && end[1])) {
				*at = end + (*end == '-');
				return (int)i;
			}
		}
	return -1;
}

int cache_encode(struct parse_state *parse, struct error *err)
{
	const char *at = parse->stem;
	const int cache = take_word(&at, caches, ARRAY_LEN(caches));
	int operation = take_word(&at, operations, ARRAY_LEN(operations));
	const int result = take_word(&at, results, ARRAY_LEN(results));

	if (operation < 0)
		operation = take_word(&at, operations, ARRAY_LEN(operations));
	if (cache < 0 || *at)
		return NO_MATCH;
	if (operation < 0)
		operation = PERF_COUNT_HW_CACHE_OP_READ;
	if (!(caches[cache].operations & 1U << operation))
		return fail(err, EINVAL, "%s has no %s", caches[cache].synonyms[0],
			    operations[operation].synonyms[1]);
	if (strncasecmp(parse->stem, "L2", 2) == 0)
		parse->event->warning = "as in perf, L2 here means the last-level cache";
	const int config = cache | operation << 8 | (result < 0 ? 0 : result) << 16;
	return generic_add(parse->event, PERF_TYPE_HW_CACHE, (uint64_t)config, err);
}

static void visit_names(const struct cache_word *cache, const struct cache_word *operation,
			event_visitor *visit, void *context)
{
	const char *singular = operation->synonyms[0], *plural = operation->synonyms[1];
	char name[64], description[64];
	const struct event_listing row = { name, "cache", "", description, false };

	snprintf(name, sizeof(name), "%s-%s", cache->synonyms[0], plural);
	snprintf(description, sizeof(description), "%s %s", cache->description, plural);
	visit(&row, context);
	snprintf(name, sizeof(name), "%s-%s-misses", cache->synonyms[0], singular);
	snprintf(description, sizeof(description), "%s %s misses", cache->description, singular);
	visit(&row, context);
}

int cache_list(event_visitor *visit, void *context, struct error *err)
{
	(void)err;
	for (size_t i = 0; i < ARRAY_LEN(caches); i++)
		for (size_t j = 0; j < ARRAY_LEN(operations); j++)
			if (caches[i].operations & 1U << j)
				visit_names(&caches[i], &operations[j], visit, context);
	return 0;
}

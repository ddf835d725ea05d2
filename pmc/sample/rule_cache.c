#include "pmc/sample/rule_cache.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"

enum {
	FOUND_RULES = 4096
};

struct cached_block {
	struct cfi_block block; /* its rules are NULL until it has been read */
	bool is_wanted;
};

void rule_cache_init(struct rule_cache *cache)
{
	*cache = (struct rule_cache){ PAIRMAP_OF(struct cached_block), PAIRMAP_OF(uint64_t),
				      .bytes = 0 };
}

static void drop_blocks(struct rule_cache *cache)
{
	const struct cached_block *cached;

	for (size_t i = 0; (cached = pairmap_next(&cache->blocks, &i));)
		free(cached->block.rules);
	pairmap_clear(&cache->blocks);
	free(cache->found);
	cache->found = NULL;
	cache->wanted_count = cache->bytes = 0;
}

void rule_cache_clear(struct rule_cache *cache)
{
	drop_blocks(cache);
	pairmap_clear(&cache->failed);
	free(cache->wanted);
	cache->wanted = NULL;
}

void rule_cache_find(struct rule_cache *cache, const struct dso *dso, struct code_info *code)
{
	const uintptr_t key = (uintptr_t)code->binary;
	const uint64_t start = code->address - code->address % CFI_BLOCK_BYTES;

	cache->found = cache->found ?: calloc(FOUND_RULES, sizeof(*cache->found));
	struct found_rule *found =
		cache->found ? &cache->found[hash_pair(key, code->address) % FOUND_RULES] : NULL;
	code->state = CODE_KNOWN;
	if (found && found->binary == code->binary && found->address == code->address) {
		code->rule = found->rule;
		return;
	}

	struct cached_block *cached = pairmap_find(&cache->blocks, key, start);
	if (cached && cached->block.rules) {
		code->rule = cfi_find(&cached->block, code->address);
		if (found)
			*found = (struct found_rule){ code->binary, code->address, code->rule };
		return;
	}

	const uint64_t *failure = pairmap_find(&cache->failed, key, 0);
	if ((!cached || !cached->is_wanted) && (!failure || *failure < clock_now_ns()) &&
	    ARRAY_GROW(cache->wanted, cache->wanted_count) &&
	    (cached = pairmap_add(&cache->blocks, key, start))) {
		cache->wanted[cache->wanted_count++] = (struct wanted_block){ dso, start };
		cached->is_wanted = true;
	}
	code->state = cached && cached->is_wanted ? CODE_PENDING : CODE_UNREADABLE;
}

const struct dso *rule_cache_next(struct rule_cache *cache, struct cfi_request *request)
{
	const struct dso *dso = cache->wanted[0].dso;
	size_t left = 0;

	*request = (struct cfi_request){ 0 };
	for (size_t i = 0; i < cache->wanted_count; i++)
		if (cache->wanted[i].dso->kept == dso->kept && request->count < MAX_CFI_BATCH)
			request->addresses[request->count++] = cache->wanted[i].address;
		else
			cache->wanted[left++] = cache->wanted[i];
	cache->wanted_count = left;
	return dso;
}

void rule_cache_fail(struct rule_cache *cache, const struct dso *dso, uint64_t until_ns)
{
	uint64_t *failure = pairmap_add(&cache->failed, (uintptr_t)dso->kept, 0);
	struct cached_block *cached;

	if (failure)
		*failure = until_ns;
	/* What other files still need is noted again when it is next missed. */
	for (size_t i = 0; (cached = pairmap_next(&cache->blocks, &i));)
		cached->is_wanted = false;
	cache->wanted_count = 0;
}

void rule_cache_add(struct rule_cache *cache, const struct dso *dso,
		    const struct cfi_request *request, const struct cfi_block *blocks,
		    size_t max_bytes)
{
	if (cache->bytes + pairmap_bytes(&cache->blocks) > max_bytes)
		drop_blocks(cache);
	for (size_t i = 0; i < request->count; i++) {
		struct cached_block *cached =
			pairmap_add(&cache->blocks, (uintptr_t)dso->kept, request->addresses[i]);

		if (cached)
			*cached = (struct cached_block){ blocks[i], false };
		else
			free(blocks[i].rules);
		cache->bytes += blocks[i].count * sizeof(struct cfi_rule);
	}
}

#include "pmc/base/pairmap.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct pairmap_entry {
	uint64_t a, b;
	bool used;
	uint64_t value[];
};

static size_t entry_words(const struct pairmap *map)
{
	return (sizeof(struct pairmap_entry) + map->value_size + 7) / 8;
}

static struct pairmap_entry *entry_at(const struct pairmap *map, size_t index)
{
	return (struct pairmap_entry *)(map->entries + index * entry_words(map));
}

/* The table's address seeds the hash, because profiled programs choose some of the keys. */
static struct pairmap_entry *probe(const struct pairmap *map, uint64_t a, uint64_t b)
{
	for (size_t i = hash_pair(a ^ (uintptr_t)map->entries, b);; i++) {
		struct pairmap_entry *entry = entry_at(map, i & (map->capacity - 1));

		if (!entry->used || (entry->a == a && entry->b == b))
			return entry;
	}
}

static bool grow(struct pairmap *map)
{
	struct pairmap larger = *map;

	larger.capacity = map->capacity ? map->capacity * 2 : 16;
	larger.entries = calloc(larger.capacity * entry_words(map), sizeof(uint64_t));
	if (!larger.entries)
		return false;
	for (size_t i = 0; i < map->capacity; i++) {
		const struct pairmap_entry *entry = entry_at(map, i);

		if (entry->used)
			memcpy(probe(&larger, entry->a, entry->b), entry, entry_words(map) * 8);
	}
	free(map->entries);
	*map = larger;
	return true;
}

void *pairmap_find(const struct pairmap *map, uint64_t a, uint64_t b)
{
	struct pairmap_entry *entry = map->count ? probe(map, a, b) : NULL;

	return entry && entry->used ? entry->value : NULL;
}

const uint64_t *pairmap_key(const void *value)
{
	return (const void *)((const char *)value - offsetof(struct pairmap_entry, value));
}

void *pairmap_add(struct pairmap *map, uint64_t a, uint64_t b)
{
	void *value = pairmap_find(map, a, b);

	if (value || (map->count * 4 >= map->capacity * 3 && !grow(map)))
		return value;
	struct pairmap_entry *entry = probe(map, a, b);
	*entry = (struct pairmap_entry){ a, b, .used = true };
	map->count++;
	return entry->value;
}

void *pairmap_next(const struct pairmap *map, size_t *position)
{
	while (*position < map->capacity) {
		struct pairmap_entry *entry = entry_at(map, (*position)++);

		if (entry->used)
			return entry->value;
	}
	return NULL;
}

uint64_t pairmap_bytes(const struct pairmap *map)
{
	return map->capacity * entry_words(map) * sizeof(uint64_t);
}

void pairmap_clear(struct pairmap *map)
{
	free(map->entries);
	*map = (struct pairmap){ .value_size = map->value_size };
}

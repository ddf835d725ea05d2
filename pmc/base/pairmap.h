#pragma once

#include <stddef.h>
#include <stdint.h>

/* A hash table from a pair of numbers to a value that it holds in place. */
struct pairmap {
	size_t value_size;
	size_t count, capacity;
	uint64_t *entries;
};

#define PAIRMAP_OF(type) ((struct pairmap){ .value_size = sizeof(type) })

/* Pointers to values are valid until the next addition. */
void *pairmap_find(const struct pairmap *map, uint64_t a, uint64_t b);
/* Finds the value, or adds one that is all zeroes. NULL means no memory. */
void *pairmap_add(struct pairmap *map, uint64_t a, uint64_t b);
/* Returns each value in turn, then NULL. `*position` starts at 0. */
void *pairmap_next(const struct pairmap *map, size_t *position);
/* The two numbers of a value. */
const uint64_t *pairmap_key(const void *value);
uint64_t pairmap_bytes(const struct pairmap *map);
/* Leaves the map empty and usable. */
void pairmap_clear(struct pairmap *map);

static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
	uint64_t hash = a * UINT64_C(0x9e3779b97f4a7c15);

	hash = (hash ^ (hash >> 32) ^ b) * UINT64_C(0xd6e8feb86659fd93);
	hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
	return hash ^ (hash >> 32);
}

static inline uint64_t hash_string(uint64_t hash, const char *string)
{
	while (*string)
		hash = hash_pair(hash, (unsigned char)*string++);
	return hash;
}

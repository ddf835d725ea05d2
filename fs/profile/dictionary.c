#include "fs/profile/dictionary.h"

#include <string.h>
#include <sys/mman.h>

enum {
	MAX_SEEN = 2 * DICTIONARY_NAMES,
	SPARE_BYTES = 8 << 10,
};

struct dictionary *dictionary_create(void)
{
	struct dictionary *dictionary = mmap(NULL, sizeof(*dictionary), PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (dictionary == MAP_FAILED)
		return NULL;
	dictionary->seen = PAIRMAP_OF(uint32_t);
	return dictionary_ref(dictionary);
}

struct dictionary *dictionary_ref(struct dictionary *dictionary)
{
	if (dictionary)
		dictionary->references++;
	return dictionary;
}

void dictionary_unref(struct dictionary *dictionary)
{
	if (dictionary && --dictionary->references == 0)
		munmap(dictionary, sizeof(*dictionary));
}

void dictionary_retire(struct dictionary *dictionary)
{
	if (dictionary)
		pairmap_clear(&dictionary->seen);
	dictionary_unref(dictionary);
}

bool dictionary_is_full(const struct dictionary *dictionary)
{
	return dictionary->count == DICTIONARY_NAMES || dictionary->seen.count >= MAX_SEEN ||
	       dictionary->bytes + SPARE_BYTES > DICTIONARY_BYTES;
}

size_t dictionary_learn(struct dictionary *dictionary, const char *name)
{
	const uint64_t hash = hash_string(0, name);
	const size_t size = strlen(name) + 1;

	if (dictionary_is_full(dictionary) || size > SPARE_BYTES)
		return 0;
	uint32_t *number = pairmap_find(&dictionary->seen, hash, 0);
	if (!number)
		pairmap_add(&dictionary->seen, hash, 0);
	if (!number || *number)
		return 0;
	memcpy(dictionary->names + dictionary->bytes, name, size);
	dictionary->offsets[dictionary->count] = dictionary->bytes;
	dictionary->bytes += (uint32_t)size;
	*number = ++dictionary->count;
	return size + sizeof(*dictionary->offsets);
}

uint32_t dictionary_find(const struct dictionary *dictionary, const char *name)
{
	const uint32_t *number =
		dictionary ? pairmap_find(&dictionary->seen, hash_string(0, name), 0) : NULL;

	return number && *number && strcmp(dictionary_name(dictionary, *number), name) == 0
		       ? *number
		       : 0;
}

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
	if (!dictionary || --dictionary->references > 0)
		return;
	if (dictionary->record_id)
		state_drop(RECORD_DICTIONARY, dictionary->record_id);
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

static void transfer(struct state_io *io, void *object)
{
	struct dictionary *dictionary = object;

	STATE(io, dictionary->count, dictionary->bytes);
	state_bytes(io, dictionary->names, dictionary->bytes);
	for (uint32_t i = 0, at = 0; io->loading && i < dictionary->count; i++) {
		dictionary->offsets[i] = at;
		at += (uint32_t)strlen(dictionary->names + at) + 1;
	}
}

void dictionary_save(struct dictionary *dictionary, uint64_t id)
{
	if (!dictionary || (dictionary->record_id && dictionary->saved_count == dictionary->count))
		return;
	dictionary->record_id = dictionary->record_id ?: id;
	state_save(RECORD_DICTIONARY, dictionary->record_id, transfer, dictionary);
	dictionary->saved_count = state_has(RECORD_DICTIONARY, dictionary->record_id)
					  ? dictionary->count
					  : UINT32_MAX;
}

struct dictionary *dictionary_adopt(uint64_t id)
{
	struct dictionary *dictionary = state_allocated(dictionary_create());

	dictionary->record_id = id;
	if (state_load(RECORD_DICTIONARY, id, transfer, dictionary))
		return dictionary;
	dictionary_unref(dictionary);
	return NULL;
}

bool dictionary_resume(struct dictionary *dictionary)
{
	for (uint32_t i = 1; i <= dictionary->count; i++) {
		uint32_t *number = pairmap_add(&dictionary->seen,
					       hash_string(0, dictionary_name(dictionary, i)), 0);

		if (!number)
			return false;
		*number = i;
	}
	return true;
}

#pragma once

/*
 * Names that recur in a bank's periods, which would otherwise be half of each. Entries never move
 * or change, so one thread may add while others call dictionary_name.
 */

#include "pmc/base/pairmap.h"
#include "pmc/base/state.h"

#include <stdatomic.h>
#include <stdbool.h>

enum {
	DICTIONARY_NAMES = 1 << 15,
	DICTIONARY_BYTES = 1 << 20,
};

struct dictionary {
	atomic_uint references;
	struct pairmap seen; /* numbers by hash; 0 for a name that has come only once */
	uint32_t count, bytes;
	uint64_t record_id;   /* or 0 */
	uint32_t saved_count; /* of the names in that record */
	uint32_t offsets[DICTIONARY_NAMES];
	char names[DICTIONARY_BYTES];
};

/* NULL without memory. Untouched pages cost nothing. */
struct dictionary *dictionary_create(void);
/* Both accept NULL. */
struct dictionary *dictionary_ref(struct dictionary *dictionary);
void dictionary_unref(struct dictionary *dictionary);
/* Drops the reference of the thread that adds, and what only that needs. Accepts NULL. */
void dictionary_retire(struct dictionary *dictionary);

/* Adds a name when it is given for the second time. Returns the bytes that this took. */
size_t dictionary_learn(struct dictionary *dictionary, const char *name);
bool dictionary_is_full(const struct dictionary *dictionary);
/* A name's number, from 1, or else 0. Accepts NULL. For the thread that adds. */
uint32_t dictionary_find(const struct dictionary *dictionary, const char *name);

/* Saves it if it has grown. `id` serves if it has no record yet. Accepts NULL. */
void dictionary_save(struct dictionary *dictionary, uint64_t id);
/* Returns a reference, or NULL if the record is missing. */
struct dictionary *dictionary_adopt(uint64_t id);
/* Lets an adopted one be added to. False without memory. */
bool dictionary_resume(struct dictionary *dictionary);

static inline const char *dictionary_name(const struct dictionary *dictionary, uint64_t number)
{
	return dictionary->names + dictionary->offsets[number - 1];
}

#include "pmc/sample/history.h"

#include <stdlib.h>

enum {
	BLOCK_NOTES = 512
};

struct note_block {
	struct note_block *next;
	struct note notes[BLOCK_NOTES];
};

struct history *history_create(void)
{
	struct history *history = calloc(1, sizeof(*history));

	return history_ref(history);
}

struct history *history_ref(struct history *history)
{
	if (history)
		history->references++;
	return history;
}

void history_unref(struct history *history)
{
	if (!history || --history->references)
		return;
	for (struct note_block *block = history->first, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	programs_free(&history->programs);
	free(history);
}

bool history_add(struct history *history, const struct note *note)
{
	const size_t index = history->count % BLOCK_NOTES;

	if (index == 0) {
		struct note_block *block = malloc(sizeof(*block));

		if (!block)
			return false;
		block->next = NULL;
		*(history->last ? &history->last->next : &history->first) = block;
		history->last = block;
	}
	history->last->notes[index] = *note;
	history->last->notes[index].order = (uint32_t)history->count++;
	return true;
}

uint64_t history_bytes(const struct history *history)
{
	return history->count * sizeof(struct note) + history->programs.bytes;
}

const struct note *history_next(const struct history *history, struct bookmark *bookmark)
{
	const size_t index = bookmark->index++ % BLOCK_NOTES;

	if (index == 0)
		bookmark->block = bookmark->block ? bookmark->block->next : history->first;
	return &bookmark->block->notes[index];
}

#include "pmc/sample/history.h"

#include <stdlib.h>

enum {
	BLOCK_SIDEBANDS = 512
};

struct sideband_block {
	struct sideband_block *next;
	struct sideband sidebands[BLOCK_SIDEBANDS];
};

struct history *history_create(void)
{
	return history_ref(calloc(1, sizeof(struct history)));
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
	for (struct sideband_block *block = history->first, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	dsos_free(&history->dsos);
	cgroup_names_free(&history->cgroups);
	history_unref(history->heir);
	free(history);
}

struct history *history_bequeath(struct history *history)
{
	struct history *heir = history_create();

	if (!heir)
		return NULL;
	heir->dsos = history->dsos;
	history->dsos = (struct dsos){ 0 };
	history->heir = history_ref(heir);
	return heir;
}

bool history_add(struct history *history, const struct sideband *sideband)
{
	const size_t index = history->count % BLOCK_SIDEBANDS;

	if (index == 0) {
		struct sideband_block *block = malloc(sizeof(*block));

		if (!block)
			return false;
		block->next = NULL;
		*(history->last ? &history->last->next : &history->first) = block;
		history->last = block;
	}
	history->last->sidebands[index] = *sideband;
	history->last->sidebands[index].order = (uint32_t)history->count++;
	return true;
}

static void transfer_sideband(struct state_io *io, const struct dsos *dsos,
			      struct sideband *sideband)
{
	struct mapping *mapping = &sideband->mapping;

	STATE(io, sideband->time_ns, sideband->kind, sideband->pid, sideband->tid);
	if (sideband->kind == SIDEBAND_FORK) {
		STATE(io, sideband->parent.pid, sideband->parent.tid);
		dsos_transfer_dso(io, dsos, &sideband->jit);
	} else if (sideband->kind == SIDEBAND_MAP) {
		STATE(io, mapping->start, mapping->end, mapping->offset, mapping->wall_ns);
		dsos_transfer_dso(io, dsos, &mapping->dso);
	} else {
		state_sparse(io, sideband->comm, sizeof(sideband->comm));
	}
}

void history_transfer(struct state_io *io, struct history *history)
{
	const size_t count = state_number(io, history->count);
	struct history_pos pos = { 0 };

	cgroup_names_transfer(io, &history->cgroups);
	dsos_transfer(io, &history->dsos);
	for (size_t i = 0; i < count; i++) {
		struct sideband sideband = { .mapping = { 0 } };

		if (!io->loading)
			sideband = *history_next(history, &pos);
		transfer_sideband(io, &history->dsos, &sideband);
		if (io->loading && !history_add(history, &sideband))
			state_allocated(NULL);
	}
}

uint64_t history_bytes(const struct history *history)
{
	return history->count * sizeof(struct sideband) + history->dsos.bytes +
	       history->cgroups.bytes;
}

const struct sideband *history_next(const struct history *history, struct history_pos *pos)
{
	const size_t index = pos->index++ % BLOCK_SIDEBANDS;

	if (index == 0)
		pos->block = pos->block ? pos->block->next : history->first;
	return &pos->block->sidebands[index];
}

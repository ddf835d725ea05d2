#pragma once

/* The machine's GPUs, each a source of counters. The sources are thread-safe. */

#include "gpu/card/card.h"
#include "pmc/source.h"

/* Finds the cards, in PCI order, without waking them. Returns how many, or -1. */
int gpus_discover(const struct gpu_options *options, struct error *err);
struct source *gpu_source(unsigned index);
/* Call after every counter and stream has been closed. */
void gpus_finish(void);

extern const struct source_ops card_source_ops;

bool source_is_gpu(const struct source *source);

struct oa_unit;
/* The OA unit of an Intel card or of a replay. NULL for any other source, GPU or not. */
struct oa_unit *gpu_oa_unit(const struct source *source);

/* What can be said of a GPU without calling its driver. */
struct gpu_facts {
	struct identity identity;
	int number;	 /* N of /sys/class/drm/cardN, or -1 */
	const char *pmu; /* "" if it has none */
	enum card_state state;
};

int gpu_describe(const struct source *source, struct gpu_facts *facts, struct error *err);

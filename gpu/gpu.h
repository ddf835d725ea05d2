#pragma once

/* The machine's GPUs, each a source of counters. The sources are thread-safe. */

#include "gpu/card/card.h"
#include "pmc/source.h"

/* Finds the cards without waking them. Returns how many, or -1. */
int gpus_discover(const struct gpu_options *options, struct error *err);
/*
 * Adds the cards that have appeared, and refreshes the known ones. Returns the new total, or -1.
 * Given the name of a device that has been bound, it leaves other PCI cards alone: they may be half
 * probed. Given NULL, it also shuts NVML down where that is idle, which may block.
 */
int gpus_rescan(const char *device, struct error *err);
unsigned gpu_count(void);
/* In the order in which they were found, which is not that of their banks' numbers. */
struct source *gpu_source(unsigned position);
/* Call after every counter and stream has been closed. */
void gpus_finish(void);

/* In place of gpus_discover: takes the cards from the state, and asks them nothing. */
void gpus_adopt(const struct gpu_options *options);
void gpus_save(void);
/* Before timers_pause, so that no timer waits long for a card. */
void gpus_hurry(void);
/* After it. A call that a card answers from now on changes no record. */
void gpus_pause(void);
/* After gpus_adopt or gpus_pause, and before timers_resume. Does not block. */
void gpus_resume(void);

extern const struct source_ops card_source_ops;
/* Stands in for a card that cannot be asked, on a stage. It is not source_is_gpu. */
extern struct source unknown_card;
int check_gpu_preset(const char *name, struct error *err);

bool source_is_gpu(const struct source *source);

struct oa_unit;
/* The OA unit of an Intel card or of a replay. NULL for any other source, GPU or not. */
struct oa_unit *gpu_oa_unit(const struct source *source);

struct gpu_identity {
	unsigned index; /* N of gpuNNNN */
	struct identity device;
	struct card_names names;
};

/* Does not block. */
struct gpu_identity gpu_identity(struct source *source);

struct gpu_facts {
	int number;	 /* N of /sys/class/drm/cardN, or -1 */
	const char *pmu; /* "" if it has none */
	enum card_state state;
};

/* Does not wake the card. May block, and may complete its gpu_identity. */
int gpu_describe(struct source *source, struct gpu_facts *facts, struct error *err);
/*
 * Whether the card is gone, hung, or behind an NVML that does not start yet; `why` then says which.
 * A library that is not installed is none of these. Does not wake the card. May block.
 */
bool gpu_is_unready(struct source *source, struct error *why);

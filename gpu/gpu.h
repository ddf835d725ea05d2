#pragma once

#include "pmc/source.h"

/* From the mount options. The strings may be NULL, are absolute paths, and outlive the GPUs. */
struct gpu_options {
	bool mmio;
	const char *nvml;
	const char *oa_metrics;
	const char *oa_replay;
};

/* Finds the cards, in PCI order, without waking them. Returns how many, or -1. */
int gpus_discover(const struct gpu_options *options, struct error *err);
struct source *gpu_source(unsigned index);
/* Every counter and stream has been closed. */
void gpus_finish(void);

struct oa_unit;
/* The OA unit of an Intel card or of a replay. NULL for any other source, GPU or not. */
struct oa_unit *gpu_oa_unit(struct source *source);
bool source_is_gpu(const struct source *source);

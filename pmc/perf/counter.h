#pragma once

#include "pmc/source.h"

/* The source for everything that perf_event counts on CPUs, processes and cgroups. */
extern struct source perf_source;

/* The descriptor that one of its counters has on a CPU for a part of its event, or -1. */
int perf_counter_fd(struct counter *counter, int cpu, size_t part);
struct sampler *perf_counter_sampler(struct counter *counter);

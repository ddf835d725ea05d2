#pragma once

#include "pmc/source.h"

/* The source for everything that perf_event counts on CPUs, processes and cgroups. */
extern struct source perf_source;

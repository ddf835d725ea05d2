#pragma once

/* Finds and opens a counter's places on its target. */

#include "pmc/perf/subcounter.h"

struct subcounters {
	struct subcounter *list;
	size_t count;
	struct pairmap first_on_cpu; /* of size_t: 1 more than an index */
	uint64_t cgroup;	     /* the id of the one that they are open on */
	uint64_t opens;		     /* how often a place on a CPU has been opened */
	bool misses_tasks;	     /* that a caller may not measure */
};

/* Opens a stopped place for each task that every one of the two callers may measure. */
int attach_tasks(struct subcounters *subcounters, const struct fd_config *fd_config,
		 const struct counter_spec *spec, struct error *err);
/*
 * For CPUs and cgroups: closes the places that have gone and those on `lost_cpu`, and opens
 * those that are missing. It does as much as it can, even if it fails.
 */
int attach_cpus(struct subcounters *subcounters, const struct fd_config *fd_config,
		const struct target *target, int lost_cpu, bool start, struct error *err);
/*
 * Asks the kernel whether it would count the event, for when there is nowhere to open it yet. A
 * tracepoint's descriptor is left open in `*held`, since to register it again takes a grace period.
 */
int attach_probe(const struct fd_config *fd_config, const struct target *target, size_t part_index,
		 int *held, struct error *err);
/* The places on one CPU, or on any for ALL_CPUS. NULL comes before the first and after the last. */
struct subcounter *subcounters_next(const struct subcounters *subcounters, int cpu,
				    const struct subcounter *subcounter);
void subcounters_free(struct subcounters *subcounters, const struct fd_config *fd_config);

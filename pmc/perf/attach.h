#pragma once

/* Opens a counter's subcounters on the tasks, CPUs or cgroup of its target. */

#include "pmc/perf/subcounter.h"

struct subcounters {
	struct subcounter *list;
	size_t count;
	struct pairmap first_on_cpu; /* CPU to size_t: an index in `list`, plus 1 */
	uint64_t cgroup;	     /* the id of the cgroup that they are open on */
	uint64_t opens;		     /* counts the opens on CPUs */
	struct cpuset cpus;	     /* on which the tasks' events can run, on a hybrid CPU */
	bool misses_tasks;	     /* a task was skipped for lack of permission */
};

/* Opens a stopped subcounter for each task that both the chooser and the requester may trace. */
int attach_tasks(struct subcounters *subcounters, const struct fd_config *fd_config,
		 const struct counter_spec *spec, struct error *err);
/*
 * Follows CPU hotplug for tasks. Returns 1 if the event now has a CPU on which they are not
 * counted.
 */
int attach_check_cores(struct subcounters *subcounters, const struct fd_config *fd_config,
		       const struct target *target, struct error *err);
/*
 * For CPUs and cgroups: closes the subcounters on `lost_cpu` or a removed cgroup, and opens those
 * that are missing. It continues past a failure.
 */
int attach_cpus(struct subcounters *subcounters, const struct fd_config *fd_config,
		const struct target *target, int lost_cpu, bool start, struct error *err);
/*
 * Opens the event on the daemon itself, to check it while the target has nowhere to count. A
 * tracepoint's descriptor stays open in `*held`, because unregistering it takes an RCU grace
 * period.
 */
int attach_trial(const struct fd_config *fd_config, size_t part_index, int *held,
		 struct error *err);
/* The same for a counter with no subcounter. Fails if its event could never count on the target. */
int attach_nowhere(const struct fd_config *fd_config, const struct target *target, int *held,
		   struct error *err);
/* Iterates over the subcounters on one CPU, or ALL_CPUS. Start with NULL. */
struct subcounter *subcounters_next(const struct subcounters *subcounters, int cpu,
				    const struct subcounter *subcounter);
void subcounters_transfer(struct state_io *io, struct subcounters *subcounters,
			  const struct fd_config *fd_config);
void subcounters_free(struct subcounters *subcounters, const struct fd_config *fd_config);

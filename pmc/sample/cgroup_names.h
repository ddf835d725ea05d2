#pragma once

/* The paths of the cgroups that samples were taken in, found while those still exist. */

#include "pmc/base/pairmap.h"
#include "pmc/base/state.h"
#include "pmc/target/target.h"

enum {
	CGROUP_BLOCK = 256
};

/* All zeroes is empty. It is append-only, so cgroup_names_path needs no lock. */
struct cgroup_names {
	char **blocks[CGROUP_BLOCK];
	unsigned count;
	uint64_t bytes;
	struct pairmap numbers; /* by id */
	uint64_t latest_id;
	uint16_t latest_number;
	uint64_t search_ns; /* when cgroupfs may next be searched */
};

/* Whether PERF_SAMPLE_CGROUP gives the ids of cgroup v2. */
bool cgroup_ids_work(void);
/* A number for the cgroup with this id, or 0. `tid` was in it, and it lies in any target's cgroup.
 */
uint16_t cgroup_names_find(struct cgroup_names *names, uint64_t id, pid_t tid,
			   const struct target *target);
/* As in a target, or NULL for 0. */
const char *cgroup_names_path(const struct cgroup_names *names, uint16_t number);
void cgroup_names_transfer(struct state_io *io, struct cgroup_names *names);
void cgroup_names_free(struct cgroup_names *names);

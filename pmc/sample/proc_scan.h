#pragma once

/* Reads from /proc the threads and mappings for which there are no sideband records. */

#include "pmc/sample/history.h"
#include "pmc/target/descendants.h"

struct thread_name {
	pid_t tid;
	char comm[COMM_SIZE];
};

/* A process's threads and executable regions. Both are empty if it has exited. */
struct proc_snapshot {
	uint64_t time_ns;
	struct thread_name *threads;
	size_t thread_count;
	struct region *regions;
	size_t region_count;
	pid_t maps_tid;	      /* whose maps were read; an exited leader's are empty */
	uint64_t fingerprint; /* a hash of the threads and regions, never 0 */
	bool failed;
};

/* Empty if the caller may not inspect the process. False if is_shortage. Free it in every case. */
bool proc_snapshot_take(struct proc_snapshot *snapshot, pid_t pid, const struct caller *caller);
void proc_snapshot_free(struct proc_snapshot *snapshot);

/* Visits a process target and its descendants; for any other target, every process. Without
 * `descendants`, it misses orphans. */
typedef void process_visitor(pid_t pid, void *context);
void proc_scan(const struct target *target, struct descendants *descendants, process_visitor *visit,
	       void *context);

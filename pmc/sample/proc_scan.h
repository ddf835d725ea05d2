#pragma once

/* What /proc says about the processes that exist now. */

#include "pmc/sample/history.h"
#include "pmc/target/target.h"

struct thread_name {
	pid_t tid;
	char comm[COMM_SIZE];
};

/* A process's threads and executable regions. It has neither if it has gone. */
struct proc_snapshot {
	uint64_t time_ns;
	struct thread_name *threads;
	size_t thread_count;
	struct region *regions;
	size_t region_count;
	pid_t maps_tid;	      /* the thread that showed the regions: the first may have exited */
	uint64_t fingerprint; /* equal for equal portraits, and never 0 */
	bool failed;
};

/* A process that is not the caller's counts as gone. False means a shortage; free it either way. */
bool proc_snapshot_take(struct proc_snapshot *snapshot, pid_t pid, const struct caller *caller);
void proc_snapshot_free(struct proc_snapshot *snapshot);

/* Visits a process target and its descendants; for any other target, every process. */
typedef void process_visitor(pid_t pid, void *context);
void proc_scan(const struct target *target, process_visitor *visit, void *context);

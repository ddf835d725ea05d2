#pragma once

/*
 * A user's cgroup can hold others' tasks, such as sudo's, so the user gets only the samples that
 * counters on their own processes would take. A thread is admitted from a check of it onwards, or
 * from its fork by an admitted one. That ends with its PERF_RECORD_EXIT, which the kernel also
 * writes when a set-id exec detaches a task's counters.
 */

#include "pmc/base/pairmap.h"
#include "pmc/target/target.h"

#include <linux/perf_event.h>

struct admission {
	struct caller user; /* with a uid of 0, everything is admitted */
	struct pairmap threads;
	size_t kept; /* live threads at the last pruning */
};

void admission_init(struct admission *admission, const struct caller *user);
/* Forgets every thread. Call it whenever sideband records may have been missed. */
void admission_clear(struct admission *admission);
/* Checks each thread of a process. */
void admission_check_process(struct admission *admission, pid_t pid);
/* Takes the sideband records of the whole machine, in the order of their times. */
void admission_record(struct admission *admission, const struct perf_event_header *record,
		      uint64_t time_ns);
/* The records up to that time must have been taken. */
bool admission_allows(struct admission *admission, pid_t tid, uint64_t time_ns);
/* Forgets threads that had ended by then, if they are many. */
void admission_prune(struct admission *admission, uint64_t time_ns);

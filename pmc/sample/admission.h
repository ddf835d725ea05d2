#pragma once

/*
 * Events on CPUs also sample others' tasks, as when a user's cgroup holds sudo's. The user gets
 * only the samples that counters on their own processes would take. A thread is admitted from a
 * check of it onwards, or from its fork by an admitted one. That ends with its PERF_RECORD_EXIT,
 * which the kernel also writes when a set-id exec detaches a task's counters.
 */

#include "pmc/base/pairmap.h"
#include "pmc/base/state.h"
#include "pmc/target/descendants.h"

#include <linux/perf_event.h>
#include <pthread.h>

struct admission {
	struct caller user;	  /* with a uid of 0, everything is admitted */
	struct descendants *tree; /* if set, only its processes are */
	struct pairmap threads;
	size_t kept;	/* live threads at the last pruning */
	pid_t *waiting; /* for a check */
	size_t waiting_count;
};

enum verdict {
	VERDICT_ADMITTED,
	VERDICT_TOO_EARLY, /* the thread may be the user's, but had not been checked */
	VERDICT_REFUSED,
};

void admission_init(struct admission *admission, const struct caller *user,
		    struct descendants *tree);
/* Forgets every thread. Call it whenever sideband records may have been missed. */
void admission_clear(struct admission *admission);
/* Makes each thread of a process wait for a check. */
void admission_add_process(struct admission *admission, pid_t pid);
/* Checks the threads that wait. That can block, so `lock` is dropped around each. */
void admission_run_checks(struct admission *admission, pthread_mutex_t *lock);
/* Takes the sideband records of the whole machine, in the order of their times. */
void admission_record(struct admission *admission, const struct perf_event_header *record,
		      uint64_t time_ns);
/* The records up to that time must have been taken. */
bool admission_covers(const struct admission *admission, pid_t tid, uint64_t time_ns);
/* The same for a sample. An unknown thread then waits for a check. */
enum verdict admission_judge(struct admission *admission, pid_t pid, pid_t tid, uint64_t time_ns);
/* Whether an admitted thread is still alive. */
bool admission_has_threads(const struct admission *admission);
void admission_transfer(struct state_io *io, struct admission *admission);
/* Forgets threads that had ended by then, if they are many. */
void admission_prune(struct admission *admission, uint64_t time_ns);

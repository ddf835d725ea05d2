#pragma once

/*
 * Tracks the processes of a process target through PERF_RECORD_FORK. This finds orphans, and
 * processes that have escaped: at a set-id exec the kernel detaches all of a task's counters, and
 * the only sign is a PERF_RECORD_EXIT for a task that is still alive.
 */

#include "pmc/target/tasks.h"

struct descendants;

enum execs {
	EXECS_UNKNOWN, /* records were lost, or no exec was seen */
	EXECS_SOME,
	EXECS_ALL,
};

/* Stores a new reference, or NULL if the kernel does not let the daemon follow forks. */
int descendants_create(struct descendants **descendants, struct error *err);
/* These and the rest accept NULL. */
struct descendants *descendants_ref(struct descendants *descendants);
void descendants_unref(struct descendants *descendants);

/* Calls tasks_scan with the known orphans, and tracks every process that it finds. */
int descendants_scan(struct descendants *descendants, struct task_list *list,
		     const struct target *target, struct error *err);
/* Whether a process that escaped after `attached_ns` may have run after `since_ns`. */
bool descendants_escaped(struct descendants *descendants, uint64_t attached_ns, uint64_t since_ns);
/*
 * Whether there may have been a nested fork, one by a task that was itself made after
 * `attached_ns`, and its parent or child may have run after `since_ns`. A thread of an older
 * process does not count.
 */
bool descendants_nested(struct descendants *descendants, uint64_t attached_ns, uint64_t since_ns);
/* Whether records have been lost, so that a scan may leave out orphans. */
bool descendants_are_incomplete(struct descendants *descendants);
/* Waits for forks in progress, and returns whether any came after `since_ns`. Not for NULL. */
bool descendants_forked_since(struct descendants *descendants, uint64_t since_ns, pid_t writer);
/* The time of the first exec since descendants_forget_exec, or 0. */
uint64_t descendants_first_exec(struct descendants *descendants);
void descendants_forget_exec(struct descendants *descendants);
/* Whether the process has called exec since that time, or was forked by one that had. */
bool descendants_has_execed(struct descendants *descendants, pid_t pid, uint64_t since_ns);
/* Whether the process is one of them, and has not escaped. */
bool descendants_include(struct descendants *descendants, pid_t pid);
/* Whether any process but this one may still exist. */
bool descendants_survive(struct descendants *descendants, pid_t pid);
/* For how many of the live processes that is true. */
enum execs descendants_execs(struct descendants *descendants, uint64_t since_ns);
/* An estimate of the number of tasks, each of which has an inherited copy of every event. */
size_t descendants_count(const struct descendants *descendants);

/* Names it in a bank's record. It has a record of its own. Loading gives a reference, or NULL. */
void descendants_transfer(struct state_io *io, struct descendants **descendants);
void descendants_save_all(void);

/* For the monitor. */
void descendants_drain(void);
void descendants_follow_cpus(int lost_cpu);

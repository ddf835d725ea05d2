#pragma once

/*
 * The processes of a process target, followed through their forks. That finds those which have
 * been orphaned, and those which have escaped: at the exec of a set-id program the kernel takes
 * all counters off a task, with no sign but a PERF_RECORD_EXIT for a task that lives on.
 */

#include "pmc/target/tasks.h"

struct descendants;

/* Sets one reference, or NULL if the kernel does not let the daemon follow forks. */
int descendants_create(struct descendants **descendants, struct error *err);
/* These and the rest accept NULL. */
struct descendants *descendants_ref(struct descendants *descendants);
void descendants_unref(struct descendants *descendants);

/* Does a tasks_scan that includes the orphans, and follows all that it finds. */
int descendants_scan(struct descendants *descendants, struct task_list *list,
		     const struct target *target, struct error *err);
/* Whether a process that escaped after `attached_ns` may have run after `since_ns`. */
bool descendants_escaped(struct descendants *descendants, uint64_t attached_ns, uint64_t since_ns);
/* Whether records have been lost, so that a scan may leave out orphans. */
bool descendants_are_incomplete(struct descendants *descendants);
/* Whether a task has forked since then, once any fork that is under way has ended. Not for NULL. */
bool descendants_forked_since(struct descendants *descendants, uint64_t since_ns, pid_t writer);
/* When any of them first ran exec since that was last forgotten, or 0. */
uint64_t descendants_first_exec(struct descendants *descendants);
void descendants_forget_exec(struct descendants *descendants);
/* About how many tasks there are, and so how many counters each descriptor stands for. */
size_t descendants_count(const struct descendants *descendants);

/* For the monitor. */
void descendants_drain(void);
void descendants_follow_cpus(int lost_cpu);

#pragma once

/*
 * perf_event groups that a bank's counters share. Software events on one CPU have a dummy leader,
 * so that one system call and one IPI read, stop or start them all. Top-down events have the
 * `slots` leader that the kernel requires.
 */

#include "pmc/base/pairmap.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

/* A bank's groups. */
struct groups {
	uint64_t attach; /* counts attaches, since an inherited group takes no new member */

	/* Recursive, and held throughout a batch. Edits open and close without the bank's lock. */
	pthread_mutex_t lock;
	LIST_HEAD(, group) list;
	struct pairmap by_key;	/* the first of the groups on each CPU or task */
	uint64_t batch;		/* incremented at the start and end of a batch, so odd during one */
	struct toggle *toggles; /* deferred to the end of the batch */
	size_t toggle_count;
};

/* The target arguments of perf_event_open. */
struct open_args {
	pid_t pid;
	int cpu;
	unsigned long flags;
	uint64_t instance; /* the cgroup's id, or the number of the attach */
};

/* The thread id, or else the CPU. */
static inline int open_args_key(const struct open_args *args)
{
	return args->pid > 0 && !(args->flags & PERF_FLAG_PID_CGROUP) ? args->pid : args->cpu;
}

/* Nothing needs freeing once every member has left. */
void groups_init(struct groups *groups);
/*
 * Within a batch, each dummy-led group is read once. Enables and disables are deferred to its end,
 * and then sorted by CPU or task, keeping their order otherwise.
 */
void groups_begin_batch(struct groups *groups);
void groups_end_batch(struct groups *groups);
/* The two halves of groups_end_batch. The first may be repeated, and is true if it had ioctls. */
bool groups_run_batch(struct groups *groups);
void groups_drop_batch(struct groups *groups);
/* Enables or disables an ungrouped event. `first` sorts it ahead of others with its `key`. */
void groups_toggle(struct groups *groups, int key, int fd, bool on, bool first);
/* The CPU went offline, so its groups take no new members. */
void groups_lose_cpu(struct groups *groups, int cpu);

/* `leader` is NULL for the dummy. Returns NULL with errno set. */
struct group *group_join(struct groups *groups, const struct perf_event_attr *leader,
			 const struct open_args *args);
/* Registers a disabled descriptor that was opened with group_fd(). Fails on ENOMEM. */
int group_add_member(struct group *group, int fd, const struct perf_event_attr *attr);
/* Undoes group_join. `fd` is -1, or a stopped member that is still open. */
void group_leave(struct group *group, int fd);
int group_fd(const struct group *group);

/* Enables and disables must alternate. `fd` is -1 for a slot that counts the leader itself. */
void group_toggle_member(struct group *group, int fd, bool on);
/* Replaces the enable for a member that enable_on_exec will start with its leader. */
void group_expect_member(struct group *group);
/* Whether a pinned leader is in PERF_EVENT_STATE_ERROR. */
bool group_is_starved(const struct group *group);
/* During a batch, finds the value of the member with this id. */
bool group_batch_value(struct group *group, uint64_t id, uint64_t *value);

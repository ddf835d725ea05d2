#pragma once

/*
 * Kernel groups that a bank's counters share, for two purposes. Software events on one CPU sit
 * under a dummy leader, so that one call and one interrupt read, stop or start them all. Top-down
 * events sit under the leader that the kernel demands of them.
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
	uint64_t attach; /* counts process attaches: a group takes no member after a fork */

	/* Counters are opened and closed while the bank is being read. A batch holds it throughout.
	 */
	pthread_mutex_t lock;
	LIST_HEAD(, group) list;
	struct pairmap by_key; /* the first of the groups on each CPU or task */
	uint64_t batch;	       /* counts the start and end of each batch, so it is odd during one */
	struct turn *turns;    /* the batch's ioctls */
	size_t turn_count;
};

/* Where a descriptor is opened, in perf_event_open's terms. */
struct open_args {
	pid_t pid;
	int cpu;
	unsigned long flags;
	uint64_t instance; /* tells apart the cgroups or attaches that look the same otherwise */
};

/* The task, or else the CPU. */
static inline int open_args_key(const struct open_args *args)
{
	return args->pid > 0 && !(args->flags & PERF_FLAG_PID_CGROUP) ? args->pid : args->cpu;
}

/* There is nothing to free once each group has been left. */
void groups_init(struct groups *groups);
/*
 * Between these two, a dummy's members are served from one read of their group. Descriptors are
 * turned on or off at the end, those of each CPU or task together, in the order of the calls.
 */
void groups_begin_batch(struct groups *groups);
void groups_end_batch(struct groups *groups);
/* The two halves of groups_end_batch. The first may be repeated, and returns whether it did
 * anything. */
bool groups_run_batch(struct groups *groups);
void groups_drop_batch(struct groups *groups);
/* For a descriptor in no group. `where` is its spot_id, and `first` puts it ahead of others there.
 */
void groups_turn(struct groups *groups, int where, int fd, bool on, bool first);
/* The CPU went offline, so its groups take no new members. */
void groups_lose_cpu(struct groups *groups, int cpu);

/* `leader` is NULL for the dummy. Returns NULL with errno set. */
struct group *group_join(struct groups *groups, const struct perf_event_attr *leader,
			 const struct open_args *args);
/* Names the descriptor, still disabled, that was opened after the join. Fails without memory. */
int group_add_member(struct group *group, int fd, const struct perf_event_attr *attr);
/* Undoes a join. `fd` is turned off, and still open; or it is -1. */
void group_leave(struct group *group, int fd);
int group_fd(const struct group *group);

/* On and off must alternate. `fd` is -1 for one who counts with the leader itself. */
void group_turn_member(struct group *group, int fd, bool on);
/* In place of turning a member on, for one that enable_on_exec will start with its leader. */
void group_expect_member(struct group *group);
/* Whether a pinned leader has lost its counter. */
bool group_is_starved(const struct group *group);
/* During a batch, finds the value of the member with this id. */
bool group_batch_value(struct group *group, uint64_t id, uint64_t *value);

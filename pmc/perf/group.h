#pragma once

/*
 * Kernel groups that a bank's counters share, for two purposes. Software events on one CPU sit
 * under a dummy leader, so that one read and one interrupt fetch them all. Top-down events sit
 * under the leader that the kernel demands of them.
 */

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

/* A bank's groups, under its lock. All zeroes is none. */
struct groups {
	LIST_HEAD(, group) list;
	uint64_t attach; /* counts process attaches: a group takes no member after a fork */
	uint64_t batch;	 /* counts the start and end of each batch, so it is odd during one */
};

/* Where a descriptor is opened, in perf_event_open's terms. */
struct spot {
	pid_t pid;
	int cpu;
	unsigned long flags;
	uint64_t instance; /* tells apart the cgroups or attaches that look the same otherwise */
};

/* Reads between these two may be served from one read of each group. */
void groups_begin_batch(struct groups *groups);
void groups_end_batch(struct groups *groups);
/* The CPU went offline, so its groups take no new members. */
void groups_lose_cpu(struct groups *groups, int cpu);

/* `leader` is NULL for the dummy. Returns NULL with errno set. */
struct group *group_join(struct groups *groups, const struct perf_event_attr *leader,
			 const struct spot *spot);
void group_leave(struct group *group);
int group_fd(const struct group *group);

/* Call after enabling a member, and after disabling it. */
void group_member_started(struct group *group, bool shares_pmu);
void group_member_stopped(struct group *group);
/* Whether a pinned leader has lost its counter. */
bool group_is_starved(const struct group *group);
/* During a batch, finds the value of the member with this id. */
bool group_batch_value(struct group *group, uint64_t id, uint64_t *value);

#pragma once

/*
 * Kernel groups that a bank's counters share, for two purposes. Software events on one CPU sit
 * under a dummy leader, so that one call and one interrupt read, stop or start them all. Top-down
 * events sit under the leader that the kernel demands of them.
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

/*
 * Between these two, a dummy's members are served from one read of their group. Those that are
 * turned on or off follow at the end, together.
 */
void groups_begin_batch(struct groups *groups);
void groups_end_batch(struct groups *groups);
/* The CPU went offline, so its groups take no new members. */
void groups_lose_cpu(struct groups *groups, int cpu);

/* `leader` is NULL for the dummy. Returns NULL with errno set. */
struct group *group_join(struct groups *groups, const struct perf_event_attr *leader,
			 const struct spot *spot);
/* Names the descriptor, still disabled, that was opened after the join. Fails without memory. */
int group_add_member(struct group *group, int fd, const struct perf_event_attr *attr);
/* Undoes a join. `fd` is turned off, and still open; or it is -1. */
void group_leave(struct group *group, int fd);
int group_fd(const struct group *group);

/* On and off must alternate. `fd` is -1 for one who counts with the leader itself. */
void group_turn_member(struct group *group, int fd, bool on);
/* Whether a pinned leader has lost its counter. */
bool group_is_starved(const struct group *group);
/* During a batch, finds the value of the member with this id. */
bool group_batch_value(struct group *group, uint64_t id, uint64_t *value);

#pragma once

/*
 * perf_event groups that a bank's counters share. There are two kinds.
 *
 * Software events on one CPU have a dummy leader, so that one system call and one IPI read, stop or
 * start them all. They come and go at any time. Tracepoints have another such group, whose dummy is
 * a tracepoint; see is_on_hit_list.
 *
 * A fixed group holds events that must be on the PMU together, such as top-down events and their
 * `slots` leader. It takes members only until it first starts: x86 corrupts the counts of a running
 * top-down group that gains one, and a task's group cannot grow once it is inherited. The members
 * are always enabled, so that the kernel checks the whole group at each open, and all run while any
 * user is started. Users of the same event share one descriptor, which the group owns.
 */

#include "pmc/base/pairmap.h"
#include "pmc/base/state.h"
#include "pmc/perf/estimate.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

/* A bank's groups. */
struct groups {
	uint64_t attach;	 /* counts the times that an edit has opened counters */
	_Atomic uint64_t losses; /* counts the calls of groups_lose_cpu */

	/* Recursive, and held throughout a batch. Edits open and close without the bank's lock. */
	pthread_mutex_t lock;
	LIST_HEAD(, group) list;
	struct pairmap by_key;	/* the first of the groups on each CPU or task */
	uint64_t batch;		/* incremented at the start and end of a batch, so odd during one */
	struct toggle *toggles; /* deferred to the end of the batch */
	size_t toggle_count;
	bool holding; /* between groups_hold and groups_release */
	uint64_t transfers;
	bool split; /* a member came too late for its fixed group */
};

/* The target arguments of perf_event_open. */
struct open_args {
	pid_t pid;
	int cpu;
	unsigned long flags;
	uint64_t instance; /* the cgroup's id */
};

/* Tells a fixed group from the others on its CPU or task. */
struct group_id {
	uint64_t attach;
	unsigned number; /* 0 to go by the leader's attributes */
	const char *pmu;
};

/* The thread id, or else the CPU. */
static inline int open_args_key(const struct open_args *args)
{
	return args->pid > 0 && !(args->flags & PERF_FLAG_PID_CGROUP) ? args->pid : args->cpu;
}

/*
 * The kernel counts a hit of a tracepoint or software event by walking a list of the CPU's active
 * events, with interrupts on. An IPI that reschedules events puts them back at the head, and if
 * that changes their order, the walk skips or repeats some. Two rules keep the order:
 *
 * - A group's leader is on the PMU of such members. From Linux 6.12, ctx_resched() moves only the
 *   groups of one PMU.
 * - Such an event is pinned only for a task. Flexible events of CPUs and cgroups are scheduled
 *   after those, and so are first in the list, where perf_cgroup_switch() puts them back.
 */
static inline bool is_on_hit_list(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_TRACEPOINT ||
	       (attr->type == PERF_TYPE_SOFTWARE && attr->config > PERF_COUNT_SW_TASK_CLOCK &&
		attr->config != PERF_COUNT_SW_BPF_OUTPUT);
}

/* Nothing needs freeing once every member has left. */
void groups_init(struct groups *groups);
/*
 * Within a batch, each dummy-led group is read once. Enables and disables are deferred to its end,
 * and then sorted by CPU or task, keeping their order otherwise.
 */
void groups_begin_batch(struct groups *groups);
void groups_end_batch(struct groups *groups);
/* Tells the present batch from all others. It is 0 outside a batch. */
uint64_t groups_batch_number(struct groups *groups);
/* The two halves of groups_end_batch. The first may be repeated, and is true if it had ioctls. */
bool groups_run_batch(struct groups *groups);
void groups_drop_batch(struct groups *groups);
/* Enables or disables an ungrouped event. `first` sorts it ahead of others with its `key`. */
void groups_toggle(struct groups *groups, int key, int fd, bool on, bool first);
/* The CPU went offline, so its groups take no new members. */
void groups_lose_cpu(struct groups *groups, int cpu);
/* Keeps fixed groups from starting while one counter after another joins them. */
void groups_hold(struct groups *groups);
/* Starts them. Returns true if one was split, which only reopening all its members repairs. */
bool groups_release(struct groups *groups);

bool group_has_dummy_for(const struct perf_event_attr *attr);
/* Joins the dummy-led group for such an event. Returns NULL with errno set. */
struct group *group_join(struct groups *groups, const struct perf_event_attr *attr,
			 const struct open_args *args);
/* Registers a disabled descriptor that was opened with group_fd(). Fails on ENOMEM. */
int group_add_member(struct group *group, int fd, const struct perf_event_attr *attr);
/* Joins a fixed group, or opens one with this leader. Returns NULL with errno set. */
struct group *group_join_fixed(struct groups *groups, const struct group_id *id,
			       const struct perf_event_attr *leader, const struct open_args *args);
/* Returns a fixed group's descriptor for an event, which it opens if need be, or -1 with errno. */
int group_borrow(struct group *group, const struct perf_event_attr *attr,
		 const struct open_args *args);
/*
 * Undoes a join. `fd` is -1, or a stopped member that is still open. The last to leave a group of
 * tracepoints gets its leader, which is slow to close. Others get -1.
 */
int group_leave(struct group *group, int fd);
int group_fd(const struct group *group);

/* Enables and disables must alternate. */
void group_toggle_member(struct group *group, int fd, bool on);
/* For a dummy-led group that has just been adopted. Call it in a batch. */
void group_force_member(struct group *group, int fd, bool on);
/* Replaces the enable for a member of a fixed group that enable_on_exec will start. */
void group_expect_member(struct group *group);
/* Whether a pinned leader is in PERF_EVENT_STATE_ERROR. */
bool group_is_starved(const struct group *group);
/* During a batch, finds the value of the member with this id. */
bool group_batch_value(struct group *group, uint64_t id, uint64_t *value);
/* Reads a fixed group's leader, at most once in a batch. */
bool group_read_leader(struct group *group, struct totals *totals);

/* Call this first in a record, and hold the groups' lock to its end. */
void groups_transfer(struct state_io *io, struct groups *groups);
/* One join, or NULL. `fd` is the member, or -1. */
void group_transfer(struct state_io *io, struct groups *groups, struct group **group, int fd,
		    bool started);

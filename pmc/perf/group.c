#include "pmc/perf/group.h"

#include "pmc/source.h"
#include "pmc/syscall.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A group with more members than this is read one member at a time. */
enum {
	MAX_BATCH = MAX_SLOTS + 28
};

struct group {
	struct groups *groups;
	struct perf_event_attr leader;
	struct spot spot;
	bool lost;
	int fd;
	int nudge; /* the dummy's only */
	unsigned members, started;
	uint64_t batch;
	struct {
		uint64_t count;
		struct {
			uint64_t value, id;
		} members[MAX_BATCH];
	} values;
	LIST_ENTRY(group) link;
};

static const struct perf_event_attr dummy = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_DUMMY,
	.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID,
};

void groups_begin_batch(struct groups *groups)
{
	groups->batch++;
}

void groups_end_batch(struct groups *groups)
{
	groups->batch++;
}

void groups_lose_cpu(struct groups *groups, int cpu)
{
	struct group *group;

	LIST_FOREACH(group, &groups->list, link)
		group->lost |= cpu == ALL_CPUS || group->spot.cpu == cpu;
}

static bool same_spot(const struct spot *a, const struct spot *b)
{
	/* For a cgroup, `pid` is a descriptor that lasts only for the open. */
	return a->cpu == b->cpu && a->flags == b->flags && a->instance == b->instance &&
	       (a->flags & PERF_FLAG_PID_CGROUP || a->pid == b->pid);
}

static int open_leader(struct group *group, bool is_dummy)
{
	const struct spot *spot = &group->spot;
	struct perf_event_attr nudge = dummy;

	group->nudge = -1;
	group->fd = perf_open(&group->leader, spot->pid, spot->cpu, -1, spot->flags);
	if (group->fd < 0 || !is_dummy)
		return group->fd;
	nudge.disabled = 1;
	group->nudge = perf_open(&nudge, spot->pid, spot->cpu, group->fd, spot->flags);
	if (group->nudge < 0)
		close(group->fd);
	return group->nudge;
}

struct group *group_join(struct groups *groups, const struct perf_event_attr *leader,
			 const struct spot *spot)
{
	const struct perf_event_attr *attr = leader ? leader : &dummy;
	struct group *group;

	LIST_FOREACH(group, &groups->list, link)
		if (!group->lost && same_spot(&group->spot, spot) &&
		    memcmp(&group->leader, attr, sizeof(*attr)) == 0)
			break;
	if (!group) {
		group = calloc(1, sizeof(*group));
		if (!group)
			return NULL;
		group->groups = groups;
		group->leader = *attr;
		group->spot = *spot;
		if (open_leader(group, !leader) < 0) {
			free(group);
			return NULL;
		}
		LIST_INSERT_HEAD(&groups->list, group, link);
	}
	group->members++;
	return group;
}

void group_leave(struct group *group)
{
	if (--group->members > 0)
		return;
	LIST_REMOVE(group, link);
	if (group->nudge >= 0)
		close(group->nudge);
	close(group->fd);
	free(group);
}

int group_fd(const struct group *group)
{
	return group->fd;
}

void group_member_started(struct group *group, bool shares_pmu)
{
	group->started++;
	if (group->nudge < 0)
		ioctl(group->fd, PERF_EVENT_IOC_ENABLE, 0);
	if (group->nudge < 0 || shares_pmu)
		return;
	/*
	 * A member from another PMU than its leader's stays idle until the group is scheduled
	 * again. Toggling the leader would do that, but the other members would miss events
	 * meanwhile. Enabling one from the leader's PMU does it with interrupts off.
	 */
	ioctl(group->nudge, PERF_EVENT_IOC_ENABLE, 0);
	ioctl(group->nudge, PERF_EVENT_IOC_DISABLE, 0);
}

void group_member_stopped(struct group *group)
{
	if (--group->started == 0 && group->nudge < 0)
		ioctl(group->fd, PERF_EVENT_IOC_DISABLE, 0);
}

bool group_is_starved(const struct group *group)
{
	uint64_t values[4];

	return group->leader.pinned && read(group->fd, values, sizeof(values)) == 0;
}

bool group_batch_value(struct group *group, uint64_t id, uint64_t *value)
{
	const uint64_t batch = group->groups->batch;

	if (batch % 2 == 0 || group->nudge < 0)
		return false;
	if (group->batch != batch && read(group->fd, &group->values, sizeof(group->values)) <= 0)
		group->values.count = 0;
	group->batch = batch;
	for (uint64_t i = 0; i < group->values.count; i++) {
		if (group->values.members[i].id == id) {
			*value = group->values.members[i].value;
			return true;
		}
	}
	return false;
}

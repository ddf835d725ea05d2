#include "pmc/perf/group.h"

#include "pmc/base/array.h"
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

/* A descriptor under a dummy leader. */
struct member {
	int fd;
	bool shares_pmu; /* with the leader; the two clocks have PMUs of their own */
	bool wanted, enabled;
};

struct group {
	struct groups *groups;
	struct perf_event_attr leader;
	struct spot spot;
	bool lost;
	int fd;
	unsigned users, started;

	/* The rest is the dummy's only. */
	int nudge;
	bool running, unsettled;
	struct member *members;
	size_t member_count;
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
	.disabled = 1,
};

static bool is_dummy(const struct group *group)
{
	return group->nudge >= 0;
}

static bool in_batch(const struct group *group)
{
	return group->groups->batch % 2 == 1 && is_dummy(group);
}

static void turn(int fd, bool on)
{
	ioctl(fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* To stop every member it stops the leader alone, which can then start them again as one. */
static void settle(struct group *group)
{
	const bool runs = group->started > 0;
	bool needs_nudge = false;

	for (size_t i = 0; runs && i < group->member_count; i++) {
		struct member *member = &group->members[i];

		if (member->enabled == member->wanted)
			continue;
		turn(member->fd, member->wanted);
		member->enabled = member->wanted;
		needs_nudge |= member->wanted && !member->shares_pmu;
	}
	if (runs != group->running) {
		turn(group->fd, runs);
	} else if (needs_nudge) {
		/*
		 * A member from another PMU than its leader's stays idle until the group is
		 * scheduled again. Toggling the leader would do that, but the others would miss
		 * events meanwhile. Enabling one from the leader's PMU does it with interrupts off.
		 */
		turn(group->nudge, true);
		turn(group->nudge, false);
	}
	group->running = runs;
	group->unsettled = false;
}

void groups_begin_batch(struct groups *groups)
{
	groups->batch++;
}

void groups_end_batch(struct groups *groups)
{
	struct group *group;

	groups->batch++;
	LIST_FOREACH(group, &groups->list, link)
		if (group->unsettled)
			settle(group);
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

static int open_leader(struct group *group, bool with_nudge)
{
	const struct spot *spot = &group->spot;

	group->nudge = -1;
	group->fd = perf_open(&group->leader, spot->pid, spot->cpu, -1, spot->flags);
	if (group->fd < 0 || !with_nudge)
		return group->fd;
	group->nudge = perf_open(&dummy, spot->pid, spot->cpu, group->fd, spot->flags);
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
	group->users++;
	return group;
}

int group_add_member(struct group *group, int fd, const struct perf_event_attr *attr)
{
	if (!is_dummy(group))
		return 0;
	struct member *members = array_grow(group->members, group->member_count, sizeof(*members));
	if (!members)
		return -1;
	group->members = members;
	members[group->member_count++] =
		(struct member){ .fd = fd,
				 .shares_pmu = attr->type == PERF_TYPE_SOFTWARE &&
					       attr->config > PERF_COUNT_SW_TASK_CLOCK };
	return 0;
}

static struct member *find_member(const struct group *group, int fd)
{
	for (size_t i = 0; i < group->member_count; i++)
		if (group->members[i].fd == fd)
			return &group->members[i];
	return NULL;
}

void group_leave(struct group *group, int fd)
{
	struct member *member = find_member(group, fd);

	/* Its close may be put off, and until then it must not run with the others. */
	if (member && member->enabled)
		turn(fd, false);
	if (member)
		*member = group->members[--group->member_count];
	if (--group->users > 0)
		return;
	LIST_REMOVE(group, link);
	if (is_dummy(group))
		close(group->nudge);
	close(group->fd);
	free(group->members);
	free(group);
}

int group_fd(const struct group *group)
{
	return group->fd;
}

void group_turn_member(struct group *group, int fd, bool on)
{
	struct member *member = find_member(group, fd);

	group->started = on ? group->started + 1 : group->started - 1;
	if (member) {
		member->wanted = on;
		group->unsettled = true;
		if (!in_batch(group))
			settle(group);
		return;
	}
	if (fd >= 0)
		turn(fd, on);
	if (on || group->started == 0)
		turn(group->fd, on);
}

bool group_is_starved(const struct group *group)
{
	uint64_t values[4];

	return group->leader.pinned && read(group->fd, values, sizeof(values)) == 0;
}

bool group_batch_value(struct group *group, uint64_t id, uint64_t *value)
{
	const uint64_t batch = group->groups->batch;

	if (!in_batch(group))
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

#include "pmc/perf/group.h"

#include "pmc/base/array.h"
#include "pmc/base/syscall.h"
#include "pmc/base/thread.h"
#include "pmc/event/pmu.h"
#include "pmc/event/tracefs.h"
#include "pmc/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A group with more members than this is read one member at a time. */
enum {
	MAX_BATCH = MAX_SLOTS + 28
};

struct group_member {
	int fd;

	/* Under a dummy leader. */
	bool shares_pmu; /* cpu-clock and task-clock are not on the leader's PMU */
	bool wanted, enabled;

	/* In a fixed group. */
	struct perf_event_attr attr;
	unsigned users;
};

struct toggle {
	int key, fd;
	uint32_t order;
	bool on;
};

struct group_values {
	uint64_t count;
	struct {
		uint64_t value, id;
	} members[MAX_BATCH];
};

struct group {
	LIST_ENTRY(group) link;
	struct group *next_with_key;
	struct groups *groups;
	struct perf_event_attr leader;
	struct open_args args;
	uint64_t attach;
	unsigned number;
	char pmu[MAX_PMU_NAME + 1];
	bool lost, running, needs_sync;
	bool is_unknown; /* `running` and the members' `enabled` may be wrong */
	int fd;
	unsigned users, started;
	struct group_member *members;
	size_t member_count;
	uint64_t batch;	   /* of the last read */
	uint64_t transfer; /* groups->transfers when it was last saved */

	/* In a fixed group. */
	bool has_started;
	struct totals totals;

	/* With a dummy leader. */
	int spare_fd; /* only clocks need it, but the state tells the two kinds of group by it */
	struct group_values values[];
};

static const struct perf_event_attr dummy = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_DUMMY,
	.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID,
	.disabled = 1,
};

static bool is_dummy(const struct group *group)
{
	return group->spare_fd >= 0;
}

static bool in_batch(const struct group *group)
{
	return group->groups->batch % 2 == 1;
}

void groups_init(struct groups *groups)
{
	*groups = (struct groups){ .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
				   .by_key = PAIRMAP_OF(struct group *) };
}

static void toggle_now(int fd, bool on)
{
	ioctl(fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static int compare_toggles(const void *left, const void *right)
{
	const struct toggle *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static void run_toggles(struct groups *groups)
{
	if (groups->toggle_count > 1)
		qsort(groups->toggles, groups->toggle_count, sizeof(struct toggle),
		      compare_toggles);
	for (size_t i = 0; i < groups->toggle_count; i++)
		toggle_now(groups->toggles[i].fd, groups->toggles[i].on);
}

static void clear_toggles(struct groups *groups)
{
	free(groups->toggles);
	groups->toggles = NULL;
	groups->toggle_count = 0;
}

void groups_toggle(struct groups *groups, int key, int fd, bool on, bool first)
{
	GUARD(&groups->lock);
	const size_t count = groups->toggle_count;
	if (groups->batch % 2 == 1 && ARRAY_GROW(groups->toggles, count)) {
		groups->toggles[groups->toggle_count++] =
			(struct toggle){ key, fd, (uint32_t)!first << 31 | (uint32_t)count, on };
	} else {
		run_toggles(groups);
		clear_toggles(groups);
		toggle_now(fd, on);
	}
}

static void toggle(const struct group *group, int fd, bool on)
{
	/* A clock must not miss any time that the other events count. */
	const bool is_clock = !is_dummy(group) && group->leader.type == PERF_TYPE_SOFTWARE;

	groups_toggle(group->groups, open_args_key(&group->args), fd, on, is_clock);
}

/* Applies the members' wanted states. To stop them all it disables only the leader. */
static void sync_members(struct group *group)
{
	const bool runs = group->started > 0;
	bool reschedules = false;

	for (size_t i = 0; runs && i < group->member_count; i++) {
		struct group_member *member = &group->members[i];

		if (member->enabled == member->wanted && !group->is_unknown)
			continue;
		toggle(group, member->fd, member->wanted);
		member->enabled = member->wanted;
		reschedules |= member->wanted && !member->shares_pmu;
	}
	if (runs != group->running || group->is_unknown)
		toggle(group, group->fd, runs);
	if (reschedules && (runs == group->running || group->is_unknown)) {
		/*
		 * A member on another PMU than its leader's stays idle until the group is
		 * rescheduled. Toggling the leader would make the other members miss events.
		 * Enabling a spare member on the leader's PMU reschedules with interrupts off.
		 */
		toggle(group, group->spare_fd, true);
		toggle(group, group->spare_fd, false);
	}
	group->running = runs;
	group->needs_sync = false;
	group->is_unknown &= !runs;
}

void groups_begin_batch(struct groups *groups)
{
	pthread_mutex_lock(&groups->lock);
	groups->batch++;
}

uint64_t groups_batch_number(struct groups *groups)
{
	GUARD(&groups->lock);
	return groups->batch % 2 ? groups->batch : 0;
}

bool groups_run_batch(struct groups *groups)
{
	struct group *group;

	LIST_FOREACH(group, &groups->list, link)
		if (group->needs_sync && is_dummy(group))
			sync_members(group);
	run_toggles(groups);
	return groups->toggle_count > 0;
}

void groups_drop_batch(struct groups *groups)
{
	clear_toggles(groups);
	groups->batch++;
	pthread_mutex_unlock(&groups->lock);
}

void groups_end_batch(struct groups *groups)
{
	groups_run_batch(groups);
	groups_drop_batch(groups);
}

void groups_lose_cpu(struct groups *groups, int cpu)
{
	struct group *group;

	GUARD(&groups->lock);
	groups->losses++;
	LIST_FOREACH(group, &groups->list, link)
		group->lost |= cpu == ALL_CPUS || group->args.cpu == cpu;
}

static void sync_leader(struct group *group)
{
	group->needs_sync = group->groups->holding && !group->has_started;
	if (group->needs_sync)
		return;
	group->has_started |= group->started > 0;
	toggle(group, group->fd, group->started > 0);
}

void groups_hold(struct groups *groups)
{
	GUARD(&groups->lock);
	groups->holding = true;
	groups->split = false;
}

bool groups_release(struct groups *groups)
{
	struct group *group;

	GUARD(&groups->lock);
	groups->holding = false;
	LIST_FOREACH(group, &groups->list, link)
		if (group->needs_sync && !is_dummy(group))
			sync_leader(group);
	return groups->split;
}

static bool same_args(const struct open_args *a, const struct open_args *b)
{
	/* For a cgroup, `pid` is a descriptor that is valid only during the open. */
	return a->cpu == b->cpu && a->flags == b->flags && a->instance == b->instance &&
	       (a->flags & PERF_FLAG_PID_CGROUP || a->pid == b->pid);
}

static bool has_id(const struct group *group, const struct group_id *id,
		   const struct perf_event_attr *leader)
{
	if (group->attach != id->attach || group->number != id->number ||
	    strcmp(group->pmu, id->pmu) != 0)
		return false;
	return id->number ? group->leader.enable_on_exec == leader->enable_on_exec
			  : memcmp(&group->leader, leader, sizeof(*leader)) == 0;
}

static struct group *join_existing(struct groups *groups, const struct group_id *id,
				   const struct perf_event_attr *leader,
				   const struct open_args *args)
{
	GUARD(&groups->lock);
	struct group **first = pairmap_find(&groups->by_key, (uint64_t)open_args_key(args), 0);

	for (struct group *group = first ? *first : NULL; group; group = group->next_with_key) {
		if (group->lost || !same_args(&group->args, args) || !has_id(group, id, leader))
			continue;
		if (!group->has_started) {
			group->users++;
			return group;
		}
		groups->split = true;
	}
	return NULL;
}

static bool add_group(struct group *group, uint64_t losses)
{
	struct groups *groups = group->groups;

	GUARD(&groups->lock);
	struct group **first =
		pairmap_add(&groups->by_key, (uint64_t)open_args_key(&group->args), 0);
	if (!first)
		return false;
	group->lost = groups->losses != losses;
	LIST_INSERT_HEAD(&groups->list, group, link);
	group->next_with_key = *first;
	*first = group;
	return true;
}

static struct group *join(struct groups *groups, const struct group_id *id,
			  const struct perf_event_attr *leader, const struct open_args *args)
{
	const bool has_dummy = leader->read_format & PERF_FORMAT_GROUP;
	const uint64_t losses = groups->losses;
	struct group *group = join_existing(groups, id, leader, args);

	if (group ||
	    !(group = calloc(1, sizeof(*group) + (has_dummy ? sizeof(struct group_values) : 0))))
		return group;
	*group = (struct group){ .groups = groups,
				 .leader = *leader,
				 .args = *args,
				 .attach = id->attach,
				 .number = id->number,
				 .users = 1,
				 .spare_fd = -1 };
	snprintf(group->pmu, sizeof(group->pmu), "%s", id->pmu);
	group->fd = perf_open(leader, args->pid, args->cpu, -1, args->flags);
	if (group->fd >= 0 && has_dummy)
		group->spare_fd = perf_open(&dummy, args->pid, args->cpu, group->fd, args->flags);
	if (group->fd >= 0 && is_dummy(group) == has_dummy && add_group(group, losses))
		return group;
	if (is_dummy(group))
		close(group->spare_fd);
	if (group->fd >= 0)
		close(group->fd);
	free(group);
	return NULL;
}

struct group *group_join_fixed(struct groups *groups, const struct group_id *id,
			       const struct perf_event_attr *leader, const struct open_args *args)
{
	GUARD(&groups->lock);
	return join(groups, id, leader, args);
}

/* ftrace:print records writes to trace_marker, and never fires for perf. Returns its id, or 0. */
static uint64_t dummy_tracepoint(void)
{
	static _Atomic uint64_t known;
	uint64_t id;

	if (!known && tracefs_read_id("ftrace/print", &id, &(struct error){ 0 }) > 0)
		known = id;
	return known;
}

bool group_has_dummy_for(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE ||
	       (attr->type == PERF_TYPE_TRACEPOINT && dummy_tracepoint());
}

/*
 * This opens the leader without the lock, since a tracepoint's open waits for any slow close. A
 * race leaves two groups on the CPU, which costs only a system call.
 */
struct group *group_join(struct groups *groups, const struct perf_event_attr *attr,
			 const struct open_args *args)
{
	struct perf_event_attr leader = dummy;

	if (attr->type == PERF_TYPE_TRACEPOINT) {
		leader.type = PERF_TYPE_TRACEPOINT;
		leader.config = dummy_tracepoint();
	}
	return join(groups, &(struct group_id){ .pmu = "" }, &leader, args);
}

/* x86 takes each top-down event only once in a group, and checks that again at every fork. */
int group_borrow(struct group *group, const struct perf_event_attr *attr,
		 const struct open_args *args)
{
	struct group_member member = { .attr = *attr, .users = 1 };

	if (memcmp(attr, &group->leader, sizeof(*attr)) == 0)
		return group->fd;
	member.attr.disabled = member.attr.pinned = member.attr.enable_on_exec = 0;
	GUARD(&group->groups->lock);
	for (struct group_member *old = group->members;
	     old && old < group->members + group->member_count; old++) {
		if (memcmp(&old->attr, &member.attr, sizeof(*attr)) == 0) {
			old->users++;
			return old->fd;
		}
	}
	if (!ARRAY_GROW(group->members, group->member_count))
		return -1;
	member.fd = perf_open(&member.attr, args->pid, args->cpu, group->fd, args->flags);
	if (member.fd >= 0)
		group->members[group->member_count++] = member;
	return member.fd;
}

int group_add_member(struct group *group, int fd, const struct perf_event_attr *attr)
{
	const struct group_member member = { fd, .shares_pmu = is_on_hit_list(attr) };

	GUARD(&group->groups->lock);
	if (!ARRAY_GROW(group->members, group->member_count))
		return -1;
	group->members[group->member_count++] = member;
	return 0;
}

static struct group_member *find_member(const struct group *group, int fd)
{
	for (size_t i = 0; i < group->member_count; i++)
		if (group->members[i].fd == fd)
			return &group->members[i];
	return NULL;
}

/* Returns what group_leave does. */
static int close_group(struct group *group)
{
	const int slow_fd = group->leader.type == PERF_TYPE_TRACEPOINT ? group->fd : -1;
	struct group **link =
		pairmap_find(&group->groups->by_key, (uint64_t)open_args_key(&group->args), 0);

	while (*link != group)
		link = &(*link)->next_with_key;
	*link = group->next_with_key;
	LIST_REMOVE(group, link);
	if (is_dummy(group))
		state_close(group->spare_fd);
	if (slow_fd < 0)
		state_close(group->fd);
	free(group->members);
	free(group);
	return slow_fd;
}

int group_leave(struct group *group, int fd)
{
	struct groups *groups = group->groups;

	GUARD(&groups->lock);
	struct group_member *member = find_member(group, fd);
	/* The close may be deferred, and the member must not run with the group until then. */
	if (member && member->enabled)
		toggle_now(fd, false);
	if (member && (is_dummy(group) || --member->users == 0)) {
		if (!is_dummy(group))
			state_close(fd);
		*member = group->members[--group->member_count];
	}
	const int slow_fd = --group->users == 0 ? close_group(group) : -1;
	if (LIST_EMPTY(&groups->list))
		pairmap_clear(&groups->by_key);
	return slow_fd;
}

int group_fd(const struct group *group)
{
	return group->fd;
}

void group_toggle_member(struct group *group, int fd, bool on)
{
	GUARD(&group->groups->lock);
	group->started = on ? group->started + 1 : group->started - 1;
	if (is_dummy(group)) {
		find_member(group, fd)->wanted = on;
		group->needs_sync = true;
		if (!in_batch(group))
			sync_members(group);
	} else if (on || group->started == 0) {
		sync_leader(group);
	}
}

void group_force_member(struct group *group, int fd, bool on)
{
	struct group_member *member = find_member(group, fd);

	group->started += (unsigned)on - (unsigned)member->wanted;
	member->wanted = on;
	group->needs_sync = true;
}

void group_expect_member(struct group *group)
{
	GUARD(&group->groups->lock);
	group->started++;
	group->has_started = true;
}

bool group_is_starved(const struct group *group)
{
	uint64_t values[4];

	return group->leader.pinned && read(group->fd, values, sizeof(values)) == 0;
}

bool group_batch_value(struct group *group, uint64_t id, uint64_t *value)
{
	GUARD(&group->groups->lock);
	const uint64_t batch = group->groups->batch;

	if (!in_batch(group) || !is_dummy(group))
		return false;
	if (group->batch != batch && read(group->fd, group->values, sizeof(*group->values)) <= 0)
		group->values->count = 0;
	group->batch = batch;
	for (uint64_t i = 0; i < group->values->count; i++) {
		if (group->values->members[i].id == id) {
			*value = group->values->members[i].value;
			return true;
		}
	}
	return false;
}

bool group_read_leader(struct group *group, struct totals *totals)
{
	GUARD(&group->groups->lock);
	if ((!in_batch(group) || group->batch != group->groups->batch) &&
	    read(group->fd, &group->totals, sizeof(group->totals)) != sizeof(group->totals))
		return false;
	group->batch = group->groups->batch;
	*totals = group->totals;
	return true;
}

void groups_transfer(struct state_io *io, struct groups *groups)
{
	groups->transfers++;
	STATE(io, groups->attach);
}

static void transfer_fields(struct state_io *io, struct group *group)
{
	state_fd(io, &group->spare_fd);
	state_sparse(io, &group->leader, sizeof(group->leader));
	STATE(io, group->args.pid, group->args.cpu, group->args.flags, group->args.instance);
	STATE(io, group->attach, group->number, group->lost, group->running, group->has_started);
	STATE_CHARS(io, group->pmu);
}

static struct group *load_group(struct state_io *io, struct groups *groups, int key, int fd)
{
	struct group **first = state_allocated(pairmap_add(&groups->by_key, (uint64_t)key, 0));
	/* A daemon may have died between its ioctls and its next record. */
	struct group loaded = { .groups = groups, .fd = fd, .is_unknown = true };

	for (struct group *group = *first; group; group = group->next_with_key)
		if (group->fd == fd)
			return group;
	transfer_fields(io, &loaded);
	struct group *group = state_allocate(sizeof(*group) +
					     (is_dummy(&loaded) ? sizeof(struct group_values) : 0));
	*group = loaded;
	LIST_INSERT_HEAD(&groups->list, group, link);
	group->next_with_key = *first;
	return *first = group;
}

static void transfer_member(struct state_io *io, struct group *group, int fd)
{
	struct group_member *member = find_member(group, fd);

	if (!member) {
		state_require_memory(ARRAY_GROW(group->members, group->member_count));
		member = &group->members[group->member_count++];
		*member = (struct group_member){ .fd = fd };
	}
	if (is_dummy(group))
		STATE(io, member->shares_pmu, member->wanted, member->enabled);
	else
		state_sparse(io, &member->attr, sizeof(member->attr));
	member->users += io->loading;
}

/* Loading counts the users again, since a group may also have those of an edit in progress. */
void group_transfer(struct state_io *io, struct groups *groups, struct group **group, int fd,
		    bool started)
{
	int leader_fd = *group ? (*group)->fd : -1;

	state_fd(io, &leader_fd);
	if (leader_fd < 0)
		return;
	int key = *group ? open_args_key(&(*group)->args) : 0;
	STATE(io, key);
	if (!*group) { /* it is being loaded */
		*group = load_group(io, groups, key, leader_fd);
		(*group)->users++;
		(*group)->started += started;
	} else if ((*group)->transfer != groups->transfers) {
		(*group)->transfer = groups->transfers;
		transfer_fields(io, *group);
	}
	if (fd >= 0 && fd != leader_fd)
		transfer_member(io, *group, fd);
}

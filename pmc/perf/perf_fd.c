#include "pmc/perf/perf_fd.h"

#include "pmc/base/log.h"
#include "pmc/base/syscall.h"
#include "pmc/event/precision.h"
#include "pmc/perf/closer.h"
#include "pmc/perf/refusal.h"
#include "pmc/sample/recorder.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define READ_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

static bool is_task(const struct open_args *args)
{
	return args->pid > 0 && !(args->flags & PERF_FLAG_PID_CGROUP);
}

static bool is_software(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
}

static struct perf_event_attr make_attr(const struct fd_config *fd_config,
					const struct event_part *part, const struct open_args *args)
{
	const unsigned excluded =
		fd_config->event->flags & EVENT_NO_LEVELS ? 0 : fd_config->excluded_levels;
	struct perf_event_attr attr = part->attr;

	attr.disabled = 1;
	attr.enable_on_exec = fd_config->on_exec;
	attr.pinned = is_on_hit_list(&attr) ? is_task(args)
					    : !fd_config->multiplexed && !fd_config->yields;
	attr.inherit = is_task(args);
	attr.read_format = READ_FORMAT;
	attr.exclude_user = !!(excluded & LEVEL_USER);
	attr.exclude_kernel = !!(excluded & LEVEL_OS);
	attr.exclude_hv |= !!excluded;
	/* perf_event_paranoid=2 demands exclude_kernel, even of events that ignore it. */
	if (is_software(&attr) && fd_config->excluded_levels == LEVEL_OS)
		attr.exclude_kernel = 1;
	if (fd_config->sampler) {
		sampler_fill_attr(fd_config->sampler, &attr);
		precision_adapt(fd_config->event, part, &attr);
	} else {
		attr.precise_ip = 0;
	}
	return attr;
}

static bool reads_in_batches(const struct fd_config *fd_config, const struct perf_event_attr *attr,
			     const struct open_args *args)
{
	return args->pid == -1 && !fd_config->sampler && !attr->exclusive &&
	       group_has_dummy_for(attr);
}

static int borrow(struct perf_fd *perf_fd, const struct group_id *id,
		  const struct perf_event_attr *leader, const struct perf_event_attr *attr,
		  const struct open_args *args)
{
	struct group *group = group_join_fixed(perf_fd->groups, id, leader, args);

	if (!group)
		return -1;
	const int fd = group_borrow(group, attr, args), code = errno;
	if (fd < 0) {
		group_leave(group, -1);
		errno = code;
		return -1;
	}
	perf_fd->group = group;
	perf_fd->borrowed = true;
	return fd;
}

/* Returns -1 with errno set, in which case the caller must still leave any group. */
static int open_descriptor(struct perf_fd *perf_fd, const struct fd_config *fd_config,
			   struct perf_event_attr *attr, const struct open_args *args)
{
	const struct event_part *part = perf_fd->part;
	struct group_id id = { fd_config->attach, .pmu = part->pmu };

	if (fd_config->group == TOPDOWN_GROUP && part->leader_config) {
		struct perf_event_attr leader = *attr;

		leader.config = part->leader_config;
		return borrow(perf_fd, &id, &leader, attr, args);
	}
	if (fd_config->group && fd_config->group != TOPDOWN_GROUP && !attr->exclusive) {
		id.number = fd_config->group;
		const int fd = borrow(perf_fd, &id, attr, attr, args);
		/* An event that does not fit in its group takes turns of its own. */
		if (fd >= 0 || errno != EINVAL)
			return fd;
	}
	if (reads_in_batches(fd_config, attr, args)) {
		if (!perf_fd->group &&
		    !(perf_fd->group = group_join(fd_config->groups, attr, args)))
			return -1;
		attr->pinned = 0;
	}
	return perf_open(attr, args->pid, args->cpu, perf_fd->group ? group_fd(perf_fd->group) : -1,
			 args->flags);
}

static int set_up(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		  const struct perf_event_attr *attr, const struct open_args *args,
		  struct error *err)
{
	if (perf_fd->borrowed)
		return 0;
	if (perf_fd->group && ioctl(perf_fd->fd, PERF_EVENT_IOC_ID, &perf_fd->id) < 0)
		return fail_errno(err, "cannot identify %s", fd_config->event->name);
	if (perf_fd->group && group_add_member(perf_fd->group, perf_fd->fd, attr) < 0)
		return fail_memory(err);
	if (fd_config->filter &&
	    ioctl(perf_fd->fd, PERF_EVENT_IOC_SET_FILTER, fd_config->filter) < 0)
		return refuse_filter(fd_config->event, err);
	if (!fd_config->sampler)
		return 0;
	return sampler_add(fd_config->sampler, perf_fd->fd, attr, args->cpu,
			   is_task(args) ? args->pid : -1, err);
}

static void release(struct perf_fd *perf_fd, const struct fd_config *fd_config)
{
	const int leader = perf_fd->group ? group_leave(perf_fd->group, perf_fd->fd) : -1;

	if (perf_fd->fd >= 0 && !perf_fd->borrowed)
		closer_close(perf_fd->fd, fd_config->event, fd_config->payer);
	if (leader >= 0)
		closer_close(leader, fd_config->event, fd_config->payer);
}

int perf_fd_open(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		 const struct event_part *part, const struct open_args *args, struct error *err)
{
	struct perf_event_attr attr = make_attr(fd_config, part, args);

	*perf_fd = (struct perf_fd){ .key = open_args_key(args),
				     .part = part,
				     .groups = fd_config->groups };
	perf_fd->fd = open_descriptor(perf_fd, fd_config, &attr, args);
	if (perf_fd->fd < 0 && (errno == EMFILE || errno == E2BIG)) {
		/* Deferred closes still count towards RLIMIT_NOFILE and the group's size. */
		closer_wait();
		perf_fd->fd = open_descriptor(perf_fd, fd_config, &attr, args);
	}
	perf_fd->frozen = perf_fd->freezes =
		perf_fd->borrowed || fd_config->on_exec ||
		(fd_config->event->flags & (EVENT_PACKAGE | EVENT_GAUGE)) == EVENT_PACKAGE;
	if (perf_fd->fd < 0)
		refuse_open(fd_config->event, &attr, args, err);
	else if (set_up(perf_fd, fd_config, &attr, args, err) == 0)
		return 0;
	release(perf_fd, fd_config);
	return -1;
}

/*
 * Before Linux 6.2 a task has a context for hardware events and one for software events, and each
 * takes its own timestamps. So the clock is opened as the sibling of a temporary copy of the event:
 * it joins that leader's context, and stays there when the leader closes.
 */
static int open_in_context(const struct perf_event_attr *attr, const struct fd_config *fd_config,
			   const struct event_part *part, const struct open_args *args)
{
	if (!part || !kernel_is_before("6.2"))
		return perf_open(attr, args->pid, -1, -1, 0);
	const struct fd_config plain = { fd_config->event,
					 .excluded_levels = fd_config->excluded_levels };
	struct perf_event_attr leader = make_attr(&plain, part, args);

	if (part->leader_config)
		leader.config = part->leader_config;
	const int leader_fd = perf_open(&leader, args->pid, -1, -1, 0);
	if (leader_fd < 0)
		return -1;
	const int fd = perf_open(attr, args->pid, -1, leader_fd, 0), code = errno;
	close(leader_fd);
	errno = code;
	return fd;
}

int perf_fd_open_clock(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		       const struct event_part *part, const struct open_args *args,
		       struct error *err)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.read_format = READ_FORMAT,
		.disabled = 1,
		.enable_on_exec = fd_config->on_exec,
		.inherit = 1,
		.exclude_kernel = 1,
	};
	const struct group_id id = { fd_config->attach, .pmu = "software" };

	*perf_fd = (struct perf_fd){ .key = open_args_key(args),
				     .is_clock = true,
				     .groups = fd_config->groups };
	perf_fd->fd = args->cpu < 0 ? open_in_context(&attr, fd_config, part, args)
				    : borrow(perf_fd, &id, &attr, &attr, args);
	perf_fd->frozen = perf_fd->freezes = perf_fd->borrowed || fd_config->on_exec;
	return perf_fd->fd >= 0 ? 0
	       : is_task(args)	? fail_errno(err, "cannot follow thread %d", args->pid)
				: fail_errno(err, "cannot time the cgroup");
}

static struct totals subtract(struct totals a, struct totals b)
{
	return (struct totals){ a.value - b.value, a.enabled_ns - b.enabled_ns,
				a.running_ns - b.running_ns };
}

/*
 * CPU hotplug takes a top-down event out of its group and leaves it in PERF_EVENT_STATE_ERROR, in
 * which read() gives nothing. perf_mmap() still puts its final count in the first page.
 */
static bool read_detached(int fd, struct totals *totals)
{
	const size_t size = (size_t)sysconf(_SC_PAGESIZE);
	struct perf_event_mmap_page *page = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return false;
	*totals = (struct totals){ (uint64_t)page->offset, page->time_enabled, page->time_running };
	munmap(page, size);
	return true;
}

static bool read_totals(const struct perf_fd *perf_fd, struct totals *totals)
{
	struct {
		struct totals totals;
		uint64_t lost; /* PERF_FORMAT_LOST, when sampling */
	} values;

	if (perf_fd->is_clock && perf_fd->borrowed)
		return group_read_leader(perf_fd->group, totals);
	const ssize_t length = read(perf_fd->fd, &values, sizeof(values));
	if (length == 0 && perf_fd->borrowed && perf_fd->fd != group_fd(perf_fd->group))
		return read_detached(perf_fd->fd, totals);
	if (length < (ssize_t)sizeof(values.totals))
		return false;
	*totals = values.totals;
	return true;
}

static void toggle(struct perf_fd *perf_fd, bool on)
{
	log_debug("%s descriptor %d", on ? "enable" : "disable", perf_fd->fd);
	if (perf_fd->group)
		group_toggle_member(perf_fd->group, perf_fd->fd, on);
	else
		groups_toggle(perf_fd->groups, perf_fd->key, perf_fd->fd, on,
			      perf_fd->is_clock || (perf_fd->is_backup && on));
	perf_fd->started = on;
}

void perf_fd_start(struct perf_fd *perf_fd, bool at_exec)
{
	struct totals now;

	if (perf_fd->started)
		return;
	if (perf_fd->frozen && !at_exec && read_totals(perf_fd, &now))
		perf_fd->skipped = subtract(now, perf_fd->totals);
	perf_fd->frozen = false;
	if (!at_exec)
		toggle(perf_fd, true);
	else if (perf_fd->group)
		group_expect_member(perf_fd->group);
	perf_fd->started = true;
}

void perf_fd_stop(struct perf_fd *perf_fd)
{
	if (!perf_fd->started)
		return;
	toggle(perf_fd, false);
	/* A clock that ran on after its events would look like time that they missed. */
	if (perf_fd->is_clock && perf_fd->freezes)
		perf_fd_read(perf_fd);
}

void perf_fd_force(struct perf_fd *perf_fd, bool on)
{
	if (perf_fd->group)
		group_force_member(perf_fd->group, perf_fd->fd, on);
	else
		groups_toggle(perf_fd->groups, perf_fd->key, perf_fd->fd, on, false);
	perf_fd->started = on;
}

bool perf_fd_read(struct perf_fd *perf_fd)
{
	struct totals now;

	if (perf_fd->frozen)
		return true;
	perf_fd->frozen = perf_fd->freezes && !perf_fd->started;
	if (perf_fd->group &&
	    group_batch_value(perf_fd->group, perf_fd->id, &perf_fd->totals.value))
		return true;
	if ((perf_fd->group && perf_fd->started && group_is_starved(perf_fd->group)) ||
	    !read_totals(perf_fd, &now))
		return false;
	perf_fd->totals = subtract(now, perf_fd->skipped);
	return true;
}

void perf_fd_close(struct perf_fd *perf_fd, const struct fd_config *fd_config)
{
	perf_fd_stop(perf_fd);
	if (perf_fd->is_clock && !perf_fd->borrowed) {
		state_close(perf_fd->fd);
		return;
	}
	if (fd_config->sampler && !perf_fd->is_clock && !perf_fd->is_backup)
		sampler_remove(fd_config->sampler, perf_fd->fd);
	release(perf_fd, fd_config);
}

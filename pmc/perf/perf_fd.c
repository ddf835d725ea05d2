#include "pmc/perf/perf_fd.h"

#include "pmc/base/log.h"
#include "pmc/base/syscall.h"
#include "pmc/perf/closer.h"
#include "pmc/perf/refusal.h"
#include "pmc/sample/recorder.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define READ_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

static bool is_task(const struct spot *spot)
{
	return spot->pid > 0 && !(spot->flags & PERF_FLAG_PID_CGROUP);
}

static bool is_software(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
}

static struct perf_event_attr make_attr(const struct recipe *recipe, const struct event_part *part,
					const struct spot *spot)
{
	const unsigned excluded =
		recipe->event->flags & EVENT_NO_LEVELS ? 0 : recipe->excluded_levels;
	struct perf_event_attr attr = part->attr;

	attr.disabled = 1;
	attr.pinned = !recipe->multiplexed;
	attr.inherit = is_task(spot);
	attr.read_format = READ_FORMAT;
	attr.exclude_user = !!(excluded & LEVEL_USER);
	attr.exclude_kernel = !!(excluded & LEVEL_OS);
	attr.exclude_hv |= !!excluded;
	/* Even where it changes no count, the kernel asks less of a user who leaves it out. */
	if (is_software(&attr) && recipe->excluded_levels == LEVEL_OS)
		attr.exclude_kernel = 1;
	if (recipe->sampler)
		sampler_fill_attr(recipe->sampler, &attr);
	else
		attr.precise_ip = 0;
	return attr;
}

static bool reads_in_batches(const struct recipe *recipe, const struct perf_event_attr *attr,
			     const struct spot *spot)
{
	return spot->pid == -1 && !recipe->sampler && !attr->exclusive && is_software(attr);
}

/* Returns -1 with errno set, and perhaps a group to leave. */
static int open_descriptor(struct cell *cell, const struct recipe *recipe,
			   const struct event_part *part, struct perf_event_attr *attr,
			   const struct spot *spot)
{
	const bool led = recipe->event->flags & EVENT_LED && part->leader_config;

	if (led || reads_in_batches(recipe, attr, spot)) {
		struct perf_event_attr leader = *attr;

		leader.config = part->leader_config;
		leader.pinned = !recipe->multiplexed;
		if (!cell->group)
			cell->group = group_join(recipe->groups, led ? &leader : NULL, spot);
		if (!cell->group)
			return -1;
		cell->leads = led && attr->config == leader.config;
		attr->pinned = 0;
	}
	if (cell->leads)
		return fcntl(group_fd(cell->group), F_DUPFD_CLOEXEC, 0);
	return perf_open(attr, spot->pid, spot->cpu, cell->group ? group_fd(cell->group) : -1,
			 spot->flags);
}

static int set_up(struct cell *cell, const struct recipe *recipe,
		  const struct perf_event_attr *attr, const struct spot *spot, struct error *err)
{
	if (cell->group && ioctl(cell->fd, PERF_EVENT_IOC_ID, &cell->id) < 0)
		return fail_errno(err, "cannot identify %s", recipe->event->name);
	if (cell->group && group_add_member(cell->group, cell->fd, attr) < 0)
		return fail_memory(err);
	if (recipe->filter && ioctl(cell->fd, PERF_EVENT_IOC_SET_FILTER, recipe->filter) < 0)
		return refuse_filter(recipe->event, err);
	if (!recipe->sampler)
		return 0;
	return sampler_add(recipe->sampler, cell->fd, attr, spot->cpu,
			   is_task(spot) ? spot->pid : -1, err);
}

static void release(struct cell *cell, const struct recipe *recipe)
{
	if (cell->group)
		group_leave(cell->group, cell->fd);
	if (cell->fd >= 0)
		closer_close(cell->fd, recipe->event, recipe->payer);
}

int cell_open(struct cell *cell, const struct recipe *recipe, const struct event_part *part,
	      const struct spot *spot, struct error *err)
{
	struct perf_event_attr attr = make_attr(recipe, part, spot);

	*cell = (struct cell){ .where = spot_id(spot), .groups = recipe->groups };
	cell->fd = open_descriptor(cell, recipe, part, &attr, spot);
	if (cell->fd < 0 && (errno == EMFILE || errno == E2BIG)) {
		/* Descriptors that wait to be closed still fill the process and their group. */
		closer_wait();
		cell->fd = open_descriptor(cell, recipe, part, &attr, spot);
	}
	if (cell->fd < 0)
		refuse_open(recipe->event, &attr, spot, err);
	else if (set_up(cell, recipe, &attr, spot, err) == 0)
		return 0;
	release(cell, recipe);
	return -1;
}

int cell_open_clock(struct cell *cell, struct groups *groups, const struct spot *spot,
		    struct error *err)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.read_format = READ_FORMAT,
		.disabled = 1,
		.inherit = 1,
		.exclude_kernel = 1,
	};

	*cell = (struct cell){ perf_open(&attr, spot->pid, -1, -1, 0), spot_id(spot),
			       .is_clock = true, .groups = groups };
	return cell->fd < 0 ? fail_errno(err, "cannot follow thread %d", spot->pid) : 0;
}

static struct totals subtract(struct totals a, struct totals b)
{
	return (struct totals){ a.value - b.value, a.enabled_ns - b.enabled_ns,
				a.running_ns - b.running_ns };
}

static bool read_totals(const struct cell *cell, struct totals *totals)
{
	struct {
		struct totals totals;
		uint64_t lost; /* only when sampling */
	} values;

	if (read(cell->fd, &values, sizeof(values)) < (ssize_t)sizeof(values.totals))
		return false;
	*totals = values.totals;
	return true;
}

static void turn(struct cell *cell, bool on)
{
	log_debug("%s descriptor %d", on ? "enable" : "disable", cell->fd);
	if (cell->group)
		group_turn_member(cell->group, cell->leads ? -1 : cell->fd, on);
	else
		groups_turn(cell->groups, cell->where, cell->fd, on, cell->is_clock);
	cell->started = on;
}

void cell_start(struct cell *cell)
{
	struct totals now;

	if (cell->started)
		return;
	turn(cell, true);
	if (cell->leads && read_totals(cell, &now))
		cell->skipped = subtract(now, cell->totals);
}

void cell_stop(struct cell *cell)
{
	if (!cell->started)
		return;
	if (cell->leads)
		cell_read(cell);
	turn(cell, false);
}

bool cell_read(struct cell *cell)
{
	struct totals now;

	if (cell->leads && !cell->started)
		return true;
	if (cell->group && group_batch_value(cell->group, cell->id, &cell->totals.value))
		return true;
	if ((cell->group && cell->started && group_is_starved(cell->group)) ||
	    !read_totals(cell, &now))
		return false;
	cell->totals = subtract(now, cell->skipped);
	return true;
}

void cell_close(struct cell *cell, const struct recipe *recipe)
{
	cell_stop(cell);
	if (cell->is_clock) {
		close(cell->fd);
		return;
	}
	if (recipe->sampler)
		sampler_remove(recipe->sampler, cell->fd);
	release(cell, recipe);
}

#include "pmc/event/trial.h"

#include "pmc/base/syscall.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/placement.h"
#include "pmc/event/pmu.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum {
	MAX_GROUP = 64,
	TRIAL_PERIOD = 1 << 20,
};

/*
 * Opens an event that never runs. The leader has enable_on_exec, because Arm's validate_event
 * otherwise leaves a disabled event out when it checks that the group fits.
 */
static int open_precisely(struct perf_event_attr attr, int cpu, int leader)
{
	const pid_t thread = cpu < 0 ? 0 : -1;

	attr.disabled = leader < 0;
	attr.enable_on_exec = leader < 0 && cpu < 0;
	const int fd = perf_open(&attr, thread, cpu, leader, 0);
	if (fd >= 0 || errno != EACCES)
		return fd;
	attr.exclude_kernel = 1;
	return perf_open(&attr, thread, cpu, leader, 0);
}

static int open_disabled(struct perf_event_attr attr, int cpu, int leader)
{
	attr.precise_ip = 0;
	return open_precisely(attr, cpu, leader);
}

static int open_part(const struct event_part *part, int cpu)
{
	const struct perf_event_attr slots = { .type = part->attr.type,
					       .config = part->leader_config };

	if (!part->leader_config || part->leader_config == part->attr.config)
		return open_disabled(part->attr, cpu, -1);
	const int leader = open_disabled(slots, cpu, -1);
	if (leader < 0)
		return -1;
	const int fd = open_disabled(part->attr, cpu, leader);
	close(leader);
	return fd;
}

static int try_part(const struct event *event, const struct event_part *part, struct error *err)
{
	struct cpuset online, cpus = { 0 };

	if ((event->flags & EVENT_PACKAGE) &&
	    (cpuset_online(&online, err) < 0 ||
	     event_part_cpus(event, part, &online, &cpus, err) < 0))
		return -1;
	const int fd = open_part(part, cpuset_next(&cpus, 0));
	if (fd >= 0)
		return close(fd);
	if (errno == EBUSY)
		return 0;
	error_set_errno(err, "the kernel cannot count %.100s here", event->name);
	if (!is_shortage(err->code))
		err->code = EOPNOTSUPP;
	return -1;
}

int trial_open(const struct event *event, struct error *err)
{
	bool opened = event->flags & EVENT_TRACEPOINT || event->part_count == 0;

	for (size_t i = 0; i < event->part_count && !(event->flags & EVENT_TRACEPOINT); i++) {
		const int online = event_part_is_online(&event->parts[i], err);

		if (online < 0 || (online && try_part(event, &event->parts[i], err) < 0))
			return -1;
		opened |= online;
	}
	return opened ? 0
		      : fail(err, EOPNOTSUPP, "no CPU that counts %.100s is online", event->name);
}

int trial_open_if_real(const struct event *event, struct error *err)
{
	return *sysroot() ? 0 : trial_open(event, err);
}

int trial_refuses_samples(const struct perf_event_attr *attr, struct error *err)
{
	struct perf_event_attr sampling = *attr;

	sampling.freq = 0;
	sampling.sample_period = TRIAL_PERIOD;
	const int fd = open_precisely(sampling, -1, -1);
	if (fd >= 0)
		return close(fd);
	return is_shortage(errno) ? fail_shortage(err, errno) : errno != EBUSY;
}

int trial_group(const struct event_part *const *parts, size_t count, struct error *err)
{
	int fds[MAX_GROUP], opened = 0, shortage = 0;
	const int online = count > 0 ? event_part_is_online(parts[0], err) : 0;

	if (online <= 0)
		return online;
	for (size_t i = 0; i < count && opened < MAX_GROUP && !shortage; i++) {
		fds[opened] = open_disabled(parts[i]->attr, -1, opened ? fds[0] : -1);
		if (fds[opened] >= 0)
			opened++;
		else if (is_shortage(errno))
			shortage = errno;
	}
	for (int i = opened; i > 0; i--)
		close(fds[i - 1]);
	return shortage ? fail_shortage(err, shortage) : opened;
}

static int fits_on_pmu(struct event *const *events, size_t count, const struct event_part *cycles,
		       bool with_watchdog, struct error *err)
{
	const struct event_part *parts[MAX_GROUP + 1];
	size_t wanted = 0;

	for (size_t i = 0; i < count; i++) {
		const struct event_part *part = pmu_find_part(events[i], cycles->pmu);

		if (!part || part->leader_config)
			continue;
		if (wanted == MAX_GROUP)
			return 0;
		parts[wanted++] = part;
	}
	const int online = wanted > 0 ? event_part_is_online(cycles, err) : 0;
	if (online <= 0)
		return online < 0 ? -1 : 1;
	if (with_watchdog)
		parts[wanted++] = cycles;
	const int fitted = trial_group(parts, wanted, err);
	return fitted < 0 ? -1 : (size_t)fitted == wanted;
}

int watchdog_is_on(struct error *err)
{
	uint64_t watchdog = 0;

	if (sysfs_read_number(&watchdog, "/proc/sys/kernel/nmi_watchdog") < 0 && is_shortage(errno))
		return fail_shortage(err, errno);
	return watchdog != 0;
}

int trial_fits(struct event *const *events, size_t count, struct error *err)
{
	const int watchdog = watchdog_is_on(err);

	if (watchdog < 0)
		return -1;
	struct event *cycles = event_create("cycles", err);
	if (!cycles)
		return -1;
	int fits =
		pmus_add_core_parts(cycles, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, err) < 0
			? -1
			: 1;
	for (size_t i = 0; fits > 0 && i < cycles->part_count; i++)
		fits = fits_on_pmu(events, count, &cycles->parts[i], watchdog, err);
	event_unref(cycles);
	return fits;
}

int trial_runs(struct event *const *events, size_t count, struct error *err)
{
	uint64_t value_and_time[2] = { 0, 1 };
	int fds[MAX_GROUP], opened = 0, code = 0;

	/* On a hybrid CPU, this thread may be on the other type of core. */
	const int cores = pmus_count_cores(err);
	if (cores != 1)
		return cores < 0 ? -1 : 1;
	for (size_t i = 0; !code && i < count && opened < MAX_GROUP; i++) {
		struct perf_event_attr attr = events[i]->parts[0].attr;

		attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
		fds[opened] = open_disabled(attr, -1, opened ? fds[0] : -1);
		if (fds[opened] < 0)
			code = errno;
		else
			opened++;
	}
	if (!code && opened &&
	    (ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0) < 0 ||
	     read(fds[0], value_and_time, sizeof(value_and_time)) < 0))
		code = errno;
	while (opened > 0)
		close(fds[--opened]);
	return is_shortage(code) ? fail_shortage(err, code) : value_and_time[1] > 0;
}

bool trial_has_free_counter(int cpu)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_HARDWARE,
					      .config = PERF_COUNT_HW_BRANCH_MISSES,
					      .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING };
	uint64_t value_and_time[2] = { 0 };
	const int fd = perf_open(&attr, -1, cpu, -1, 0);

	if (fd < 0)
		return false;
	const bool runs =
		read(fd, value_and_time, sizeof(value_and_time)) > 0 && value_and_time[1] > 0;
	close(fd);
	return runs;
}

int trial_hold_driver(void)
{
	return open_disabled((struct perf_event_attr){ .type = PERF_TYPE_HARDWARE }, -1, -1);
}

#include "pmc/perf/refusal.h"

#include "pmc/base/syscall.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/placement.h"
#include "pmc/event/pmu.h"
#include "pmc/event/precision.h"
#include "pmc/event/trial.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct perf_event_attr dummy = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = 1 };

static bool takes_events(const struct open_args *args)
{
	const int fd = perf_open(&dummy, args->pid, args->cpu, -1, args->flags);

	return fd >= 0 && close(fd) == 0;
}

static int refuse_access(const char *what, bool needs_only_user, struct error *err)
{
	char paranoid[16] = "unknown";

	if (errno == EPERM && prctl(PR_GET_SECCOMP) == 2)
		return fail(err, EPERM,
			    "a seccomp filter blocks perf_event_open; allow that call in the "
			    "container's or service's profile");
	if (geteuid() == 0 && takes_events(&(struct open_args){ .pid = -1, .cpu = sched_getcpu() }))
		return fail(err, EACCES,
			    "the kernel lets not even root count %s here; its lockdown, a security "
			    "module or the event's own rules forbid it",
			    what);
	file_read(paranoid, sizeof(paranoid), "/proc/sys/kernel/perf_event_paranoid");
	/* Debian's levels above 2 forbid every event, and CAP_PERFMON does not lift them. */
	const bool forbids_all = strtol(paranoid, NULL, 10) > 2;
	return fail(err, EACCES,
		    "the kernel does not let pmcfs count %s (kernel.perf_event_paranoid is %s); "
		    "run it as root or with %s%s",
		    what, paranoid, forbids_all ? "CAP_SYS_ADMIN" : "CAP_PERFMON",
		    needs_only_user && !forbids_all ? ", or count at level user only" : "");
}

static bool is_online(int cpu)
{
	struct cpuset online;
	struct error ignored;

	return cpu < 0 || cpuset_online(&online, &ignored) < 0 || cpuset_has(&online, cpu);
}

/* If one type of core can count the event and another cannot, returns the first one's PMU. */
static const char *find_only_core(const struct event *event)
{
	const char *able = NULL;
	bool unable = false;
	struct error ignored;

	for (const struct event_part *part = event->parts; part < event->parts + event->part_count;
	     part++) {
		if (pmu_is_core(part->pmu, &ignored) <= 0 || part->leader_config)
			return NULL;
		if (trial_group(&part, 1, &ignored) == 1)
			able = part->pmu;
		else
			unable |= event_part_is_online(part, &ignored) > 0;
	}
	return unable ? able : NULL;
}

static int refuse_unsupported(const struct event *event, const struct perf_event_attr *attr,
			      struct error *err)
{
	const int code = errno;
	const char *core = find_only_core(event);

	if (attr->type == PERF_TYPE_BREAKPOINT)
		return fail(
			err, EINVAL,
			"the kernel refuses %s; check the address, its alignment and the access",
			event->name);
	if (event->flags & EVENT_HARDWARE && !pmus_have_hardware())
		return fail(
			err, EOPNOTSUPP,
			"%s needs a hardware PMU and this machine has none; choose from ctrdesc",
			event->name);
	if (precision_check_refusal(event, attr, err) < 0)
		return -1;
	if (core)
		return fail(err, EOPNOTSUPP,
			    "only one type of core has %s; to count it there alone, set %s/%.*s/",
			    event->name, core, (int)strcspn(event->name, ":"), event->name);
	return fail(err, EOPNOTSUPP, "this machine cannot %s %s%s (%s); choose from ctrdesc",
		    attr->sample_type ? "sample" : "count", event->name,
		    code != ENOENT && (attr->exclude_user || attr->exclude_kernel) ? " at one level"
										   : "",
		    strerrordesc_np(code));
}

int refuse_open(const struct event *event, const struct perf_event_attr *attr,
		const struct open_args *args, struct error *err)
{
	const int code = errno, cpu = args->cpu;

	if (code == ENODEV && !is_online(cpu))
		return fail(err, ENODEV, "CPU %d is offline", cpu);
	if (code == ENOENT && args->flags & PERF_FLAG_PID_CGROUP && !takes_events(args))
		return is_shortage(errno)
			       ? fail_shortage(err, errno)
			       : fail(err, EOPNOTSUPP,
				      "that cgroup lacks the perf_event controller; unmount its v1 "
				      "hierarchy, or "
				      "enable any controller in the root's cgroup.subtree_control");
	errno = code;
	switch (code) {
	case EACCES:
	case EPERM:
		return refuse_access(event->name, cpu < 0 && !attr->exclude_kernel, err);
	case ENOENT:
	case ENODEV:
	case ENXIO:
	case EINVAL:
	case EOPNOTSUPP:
		return refuse_unsupported(event, attr, err);
	case EBUSY:
	case ENOSPC:
		return refuse_busy(event, event->parts, -1, err);
	case ENOTSUPP:
		return fail(
			err, EOPNOTSUPP,
			"the kernel cannot probe the instruction at %s, such as one with a lock "
			"prefix; probe its caller, or another offset",
			event->name);
	case EINTR:
		return fail(err, ETIMEDOUT, "thread %d is held up in exec; try again", args->pid);
	case EMFILE:
	case ENFILE:
		return fail(
			err, EMFILE,
			"pmcfs has no descriptors left; use fewer slots, target a cgroup rather "
			"than many threads, or raise its hard limit");
	default:
		return fail_errno(err, "cannot open %s", event->name);
	}
}

int refuse_filter(const struct event *event, struct error *err)
{
	if (is_shortage(errno))
		return fail_shortage(err, errno);
	return fail(err, EINVAL,
		    "the kernel refuses that filter for %s; its format file in tracefs lists the "
		    "fields, and nofilter drops an earlier one",
		    event->name);
}

/* Whether freeing just any general counter, such as the NMI watchdog's, would not help. */
static bool is_constrained(const struct event_part *part, int cpu)
{
	const struct event_part *twice[] = { part, part };
	struct error ignored;

	return pmu_is_core(part->pmu, &ignored) > 0 &&
	       (trial_group(twice, 2, &ignored) == 1 || (cpu >= 0 && trial_has_free_counter(cpu)));
}

int refuse_busy(const struct event *event, const struct event_part *part, int cpu,
		struct error *err)
{
	if (part->attr.type == PERF_TYPE_BREAKPOINT)
		return fail(err, EBUSY,
			    "other slots or a debugger hold every breakpoint register; clear one");
	if (part->leader_config)
		return fail(err, EBUSY,
			    "%s needs the slots counter, and a CPU runs one top-down group at a "
			    "time; disable the other (see stat), or use share in both",
			    event->name);
	if (is_constrained(part, cpu))
		return fail(err, EBUSY,
			    "%s needs a particular counter or register, and other slots (see stat) "
			    "or another tool hold it; disable one with a similar event, or use "
			    "share in both",
			    event->name);
	const bool has_watchdog = !(event->flags & EVENT_PACKAGE) && watchdog_is_on(err) > 0;
	return fail(err, EBUSY,
		    "no hardware counter is free for %s: %sother slots (see stat) or another tool "
		    "hold them; disable one, or use share",
		    event->name, has_watchdog ? "the NMI watchdog (kernel.nmi_watchdog=1), " : "");
}

int perf_check_access(struct error *err)
{
	struct cpuset online;

	/* So that it has a value to fall back on. */
	max_sample_rate();
	if (cpuset_online(&online, err) < 0)
		return -1;
	const int fd = perf_open(&dummy, -1, cpuset_next(&online, 0), -1, 0);
	if (fd >= 0)
		return close(fd);
	if (errno == ENOSYS && prctl(PR_GET_SECCOMP) == 2)
		errno = EPERM;
	if (errno == EACCES || errno == EPERM)
		return refuse_access("on whole CPUs", false, err);
	if (errno == ENOSYS)
		return fail(err, ENOSYS,
			    "this kernel has no perf_event; use one built with "
			    "CONFIG_PERF_EVENTS");
	return 0;
}

#include "pmc/perf/attach.h"

#include "pmc/base/array.h"
#include "pmc/base/quota.h"
#include "pmc/event/placement.h"
#include "pmc/event/pmu.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/tasks.h"

#include <stdlib.h>
#include <unistd.h>

static struct subcounter *add_subcounter(struct subcounters *subcounters, int cpu,
					 const struct event_part *part, struct error *err)
{
	size_t *first = cpu < 0 ? NULL : pairmap_add(&subcounters->first_on_cpu, (uint64_t)cpu, 0);

	if ((cpu >= 0 && !first) || !ARRAY_GROW(subcounters->list, subcounters->count)) {
		(void)fail_memory(err);
		return NULL;
	}
	struct subcounter *list = subcounters->list;
	list[subcounters->count] = (struct subcounter){ .cpu = cpu, .part = part };
	if (first) {
		list[subcounters->count].next_on_cpu = *first;
		*first = subcounters->count + 1;
	}
	return &list[subcounters->count++];
}

struct subcounter *subcounters_next(const struct subcounters *subcounters, int cpu,
				    const struct subcounter *subcounter)
{
	const size_t *first;
	size_t next = 0;

	if (cpu == ALL_CPUS)
		next = subcounter ? (size_t)(subcounter - subcounters->list) + 2 : 1;
	else if (subcounter)
		next = subcounter->next_on_cpu;
	else if ((first = pairmap_find(&subcounters->first_on_cpu, (uint64_t)cpu, 0)))
		next = *first;
	return next > 0 && next <= subcounters->count ? &subcounters->list[next - 1] : NULL;
}

/* Where a task's event can run. */
struct task_cpus {
	struct cpuset *of_part;
	struct cpuset of_event;
	bool is_hybrid;	   /* a core event on a CPU with several types of core */
	bool lacks_a_type; /* such an event, with no part for some type */
};

/* The caller frees `of_part`, whatever the result. */
static int find_task_cpus(struct task_cpus *cpus, const struct event *event,
			  const struct target *target, struct error *err)
{
	const int cores = event->flags & EVENT_HARDWARE ? pmus_count_cores(err) : 0;

	*cpus = (struct task_cpus){ 0 };
	if (cores < 0 ||
	    !(cpus->of_part = allocate(event->part_count * sizeof(struct cpuset), err)))
		return -1;
	cpus->is_hybrid = cores > 1 && pmu_is_core(event->parts[0].pmu, err) > 0;
	cpus->lacks_a_type = cpus->is_hybrid && event->part_count < (size_t)cores;
	for (size_t i = 0; i < event->part_count; i++) {
		if (event_part_cpus(event, &event->parts[i], &target->cpus, &cpus->of_part[i],
				    err) < 0)
			return -1;
		cpuset_for_each(cpu, &cpus->of_part[i])
			cpuset_add(&cpus->of_event, cpu);
	}
	return 0;
}

static int add_clocks(struct subcounter *subcounter, const struct fd_config *fd_config,
		      const struct task_cpus *cpus, pid_t tid, struct error *err)
{
	struct open_args args = { .pid = tid, .cpu = -1 };

	/* time_enabled is good enough for a multiplexed event with one descriptor. */
	if (!(fd_config->event->flags & EVENT_HARDWARE) ||
	    (fd_config->multiplexed && !cpus->is_hybrid && !fd_config->sampler))
		return 0;
	if (!cpus->lacks_a_type)
		return subcounter_add_clock(subcounter, fd_config, &args, err);
	cpuset_for_each(cpu, &cpus->of_event) {
		args.cpu = cpu;
		if (subcounter_add_clock(subcounter, fd_config, &args, err) < 0 &&
		    err->code != ENODEV)
			return -1;
	}
	return 0;
}

static int open_task(struct subcounter *subcounter, const struct fd_config *fd_config,
		     const struct task_cpus *cpus, pid_t tid, struct error *err)
{
	const struct event *event = fd_config->event;
	struct open_args args = { .pid = tid, .cpu = -1 };

	if (subcounter_keep_context(subcounter, fd_config, &args, err) < 0)
		return -1;
	for (size_t i = 0; i < event->part_count; i++) {
		const struct event_part *part = &event->parts[i];

		if (!fd_config->sampler) {
			if (cpuset_next(&cpus->of_part[i], 0) >= 0 &&
			    subcounter_add_fd(subcounter, fd_config, part, &args, err) < 0)
				return -1;
			continue;
		}
		/*
		 * perf_mmap() refuses an inherited event with cpu == -1, so open one for each CPU.
		 */
		cpuset_for_each(cpu, &cpus->of_part[i]) {
			args.cpu = cpu;
			if (subcounter_add_fd(subcounter, fd_config, part, &args, err) < 0 &&
			    err->code != ENODEV)
				return -1;
		}
		args.cpu = -1;
		if (subcounter_has_part(subcounter, part))
			subcounter_add_backup(subcounter, fd_config, part, &args);
	}
	return add_clocks(subcounter, fd_config, cpus, tid, err);
}

/* Access is checked after the open, so that a set-id exec or a reused pid cannot race with it. */
static int attach_task(struct subcounters *subcounters, struct subcounter *subcounter,
		       const struct fd_config *fd_config, const struct counter_spec *spec,
		       const struct task_cpus *cpus, const struct task *task, struct error *err)
{
	const struct caller *chooser = &spec->target->chooser;
	const struct caller *requester =
		spec->config->requester.uid ? &spec->config->requester : chooser;
	const int pidfd = process_pin(task->pid);

	if (pidfd < 0)
		return fail_errno(err, "cannot open process %d", task->pid);
	subcounter->pid = task->pid;
	int result = open_task(subcounter, fd_config, cpus, task->tid, err);
	if (result == 0 &&
	    (task_check_access(task, pidfd, chooser, err) < 0 ||
	     (requester != chooser && task_check_access(task, pidfd, requester, err) < 0))) {
		subcounters->misses_tasks |= err->code == EPERM;
		result = err->code == EPERM ? fail(err, ESRCH, "thread %d is not yours", task->tid)
					    : -1;
	}
	close(pidfd);
	return result;
}

static int attach_each_task(struct subcounters *subcounters, const struct fd_config *fd_config,
			    const struct counter_spec *spec, const struct task_cpus *cpus,
			    struct error *err)
{
	size_t descriptors = 0;

	for (size_t i = 0; i < spec->tasks->count; i++) {
		struct subcounter *subcounter = add_subcounter(subcounters, -1, NULL, err);

		if (!subcounter)
			return -1;
		if (attach_task(subcounters, subcounter, fd_config, spec, cpus,
				&spec->tasks->tasks[i], err) < 0) {
			if (err->code != ESRCH)
				return -1;
			subcounter_close(subcounter, fd_config);
			subcounters->count--;
			continue;
		}
		descriptors += subcounter->fd_count + subcounter->clock_count;
		if (descriptors > spec->max_descriptors)
			return quota_refuse(RESOURCE_DESCRIPTORS, err);
	}
	if (subcounters->count > 0)
		return 0;
	return fail(err, ESRCH, "process %d has exited, or is no longer yours", spec->target->pid);
}

int attach_tasks(struct subcounters *subcounters, const struct fd_config *fd_config,
		 const struct counter_spec *spec, struct error *err)
{
	struct task_cpus cpus;
	int result = find_task_cpus(&cpus, fd_config->event, spec->target, err);

	if (result == 0 && cpuset_count(&cpus.of_event) == 0)
		result = fail(err, EOPNOTSUPP, "no CPU that counts %s is online",
			      fd_config->event->name);
	if (result == 0)
		result = attach_each_task(subcounters, fd_config, spec, &cpus, err);
	subcounters->cpus = cpus.of_event;
	free(cpus.of_part);
	return result;
}

int attach_check_cores(struct subcounters *subcounters, const struct fd_config *fd_config,
		       const struct target *target, struct error *err)
{
	const struct event *event = fd_config->event;
	struct task_cpus cpus;
	int result = find_task_cpus(&cpus, event, target, err);

	for (size_t i = 0; result >= 0 && cpus.is_hybrid && i < event->part_count; i++) {
		const struct event_part *part = &event->parts[i];
		const bool is_online = cpuset_count(&cpus.of_part[i]) > 0;

		for (size_t task = 0; task < subcounters->count; task++) {
			struct subcounter *subcounter = &subcounters->list[task];

			/* The task's forks would fail; see event_part_is_online. */
			if (!is_online)
				subcounter_close_part(subcounter, fd_config, part);
			else if (!subcounter_has_part(subcounter, part))
				result = 1;
		}
	}
	/* A sampler's descriptors, and the clocks of one type of core, are each for one CPU. */
	cpuset_for_each(cpu, &cpus.of_event)
		if (result == 0 && (cpus.lacks_a_type || fd_config->sampler) &&
		    !cpuset_has(&subcounters->cpus, cpu))
			result = 1;
	free(cpus.of_part);
	return result;
}

/* The online CPUs on which one part of an event must be opened. */
static int find_cpus(const struct fd_config *fd_config, const struct event_part *part,
		     const struct target *target, struct cpuset *cpus, struct error *err)
{
	struct cpuset wanted;

	if (cpuset_online(&wanted, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(wanted.words); i++)
		wanted.words[i] &= target->cpus.words[i];
	*cpus = wanted;
	if (cpuset_count(&wanted) == 0)
		return 0;
	return event_part_cpus(fd_config->event, part, &wanted, cpus, err);
}

static int open_cpu(struct subcounters *subcounters, struct subcounter *subcounter,
		    const struct fd_config *fd_config, struct open_args args, bool start,
		    struct error *err)
{
	args.cpu = subcounter->cpu;
	subcounter->is_own_clock = fd_config->yields;
	if (subcounter_add_fd(subcounter, fd_config, subcounter->part, &args, err) < 0)
		return err->code == ENODEV ? 0 : -1;
	/*
	 * perf_cgroup_event_enable() leaves the cgroup's timestamp stale, so the first event that
	 * is enabled on a busy CPU gains all the time since. A clock goes first, and takes that.
	 */
	if (args.flags & PERF_FLAG_PID_CGROUP && fd_config->event->flags & EVENT_HARDWARE &&
	    (fd_config->multiplexed || fd_config->yields) &&
	    subcounter_add_clock(subcounter, fd_config, &args, err) < 0) {
		subcounter_release(subcounter, fd_config);
		return err->code == ENODEV ? 0 : -1;
	}
	subcounter_add_backup(subcounter, fd_config, subcounter->part, &args);
	subcounters->opens++;
	if (start)
		subcounter_start(subcounter, false);
	return 0;
}

static int attach_part(struct subcounters *subcounters, const struct fd_config *fd_config,
		       const struct event_part *part, const struct cpuset *cpus,
		       const struct open_args *args, bool start, struct error *err)
{
	struct cpuset present = { 0 };
	int result = 0;

	for (size_t i = 0; i < subcounters->count; i++)
		if (subcounters->list[i].part == part)
			cpuset_add(&present, subcounters->list[i].cpu);
	cpuset_for_each(cpu, cpus)
		if (!cpuset_has(&present, cpu) && !add_subcounter(subcounters, cpu, part, err))
			return -1;
	for (size_t i = 0; i < subcounters->count; i++) {
		struct subcounter *subcounter = &subcounters->list[i];

		if (subcounter->part != part)
			continue;
		if (!cpuset_has(cpus, subcounter->cpu))
			subcounter_close(subcounter, fd_config);
		else if (subcounter->fd_count == 0)
			result |= open_cpu(subcounters, subcounter, fd_config, *args, start, err);
	}
	return result;
}

int attach_cpus(struct subcounters *subcounters, const struct fd_config *fd_config,
		const struct target *target, int lost_cpu, bool start, struct error *err)
{
	struct open_args args = { .pid = -1 };
	int result = 0;

	if (target->kind == TARGET_CGROUP) {
		args.flags = PERF_FLAG_PID_CGROUP;
		args.pid = cgroup_open(target, &args.instance, err);
		if (args.pid < 0 && err->code != ENOENT)
			return -1;
	}
	if (args.instance != subcounters->cgroup)
		lost_cpu = ALL_CPUS;
	subcounters->cgroup = args.instance;
	for (size_t i = 0; i < subcounters->count; i++)
		if (lost_cpu == ALL_CPUS || lost_cpu == subcounters->list[i].cpu)
			subcounter_close(&subcounters->list[i], fd_config);
	if (target->kind == TARGET_CGROUP && args.pid < 0)
		return 0;

	for (size_t i = 0; i < fd_config->event->part_count; i++) {
		const struct event_part *part = &fd_config->event->parts[i];
		struct cpuset cpus;

		if (find_cpus(fd_config, part, target, &cpus, err) < 0 ||
		    attach_part(subcounters, fd_config, part, &cpus, &args, start, err) < 0)
			result = -1;
	}
	if (args.pid < 0)
		return result;
	close(args.pid);
	/* A cgroup that was removed meanwhile is no failure: the monitor will report it. */
	return result < 0 && cgroup_id(target) == args.instance ? -1 : 0;
}

int attach_trial(const struct fd_config *fd_config, size_t part_index, int *held, struct error *err)
{
	struct groups groups;
	struct fd_config plain = *fd_config;
	struct open_args args = { .pid = 0, .cpu = -1 };
	struct cpuset online, cpus;
	struct perf_fd perf_fd;

	const struct event_part *part = &fd_config->event->parts[part_index];
	if (fd_config->event->flags & EVENT_PACKAGE) {
		if (cpuset_online(&online, err) < 0 ||
		    event_part_cpus(fd_config->event, part, &online, &cpus, err) < 0)
			return -1;
		args = (struct open_args){ .pid = -1, .cpu = cpuset_next(&cpus, 0) };
	}
	groups_init(&groups);
	plain.groups = &groups;
	plain.sampler = NULL;
	plain.on_exec = false;
	if (perf_fd_open(&perf_fd, &plain, part, &args, err) < 0)
		return -1;
	if (fd_config->event->flags & EVENT_TRACEPOINT)
		*held = perf_fd.fd;
	else
		perf_fd_close(&perf_fd, &plain);
	return 0;
}

int attach_nowhere(const struct fd_config *fd_config, const struct target *target, int *held,
		   struct error *err)
{
	const struct event *event = fd_config->event;
	struct cpuset online, cpus;
	bool may_count = event->flags & EVENT_PACKAGE;

	if (cpuset_online(&online, err) < 0)
		return -1;
	/* sysfs does not tell the type of an offline core. */
	cpuset_for_each(cpu, &target->cpus)
		may_count |= !cpuset_has(&online, cpu);
	for (size_t i = 0; !may_count && i < event->part_count; i++) {
		if (event_part_cpus(event, &event->parts[i], &target->cpus, &cpus, err) < 0)
			return -1;
		may_count = cpuset_count(&cpus) > 0;
	}
	if (!may_count)
		return fail(err, EOPNOTSUPP, "%s does not count on this bank's type of core",
			    event->name);
	for (size_t i = 0; i < event->part_count; i++) {
		const int is_online = event_part_is_online(&event->parts[i], err);

		if (is_online)
			return is_online < 0 ? -1 : attach_trial(fd_config, i, held, err);
	}
	return 0;
}

void subcounters_free(struct subcounters *subcounters, const struct fd_config *fd_config)
{
	for (size_t i = 0; i < subcounters->count; i++)
		subcounter_release(&subcounters->list[i], fd_config);
	free(subcounters->list);
	pairmap_clear(&subcounters->first_on_cpu);
}

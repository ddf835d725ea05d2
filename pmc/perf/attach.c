#include "pmc/perf/attach.h"

#include "pmc/base/array.h"
#include "pmc/base/quota.h"
#include "pmc/event/placement.h"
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

static bool serves(const struct event_part *part, int cpu)
{
	return cpuset_has(&part->cpus, cpu) || cpuset_next(&part->cpus, 0) < 0;
}

static int open_task(struct subcounter *subcounter, const struct fd_config *fd_config,
		     const struct counter_spec *spec, pid_t tid, struct error *err)
{
	const struct event *event = fd_config->event;
	struct open_args args = { .pid = tid, .cpu = -1, .instance = spec->groups->attach };

	for (size_t i = 0; i < event->part_count; i++) {
		const struct event_part *part = &event->parts[i];

		if (!fd_config->sampler) {
			if (subcounter_add_fd(subcounter, fd_config, part, &args, err) < 0)
				return -1;
			continue;
		}
		/*
		 * perf_mmap() refuses an inherited event with cpu == -1, so open one for each CPU.
		 */
		cpuset_for_each(cpu, &spec->target->cpus) {
			args.cpu = cpu;
			if (serves(part, cpu) &&
			    subcounter_add_fd(subcounter, fd_config, part, &args, err) < 0 &&
			    err->code != ENODEV)
				return -1;
		}
	}
	/* An event for one core type of a hybrid CPU is expected to run only part of the time. */
	const bool runs_throughout = event->part_count > 1 || serves(&event->parts[0], -1);
	if (event->flags & EVENT_HARDWARE && !fd_config->multiplexed && runs_throughout)
		return subcounter_add_clock(subcounter, fd_config, &args, err);
	return 0;
}

/* Access is checked after the open, so that a set-id exec or a reused pid cannot race with it. */
static int attach_task(struct subcounters *subcounters, struct subcounter *subcounter,
		       const struct fd_config *fd_config, const struct counter_spec *spec,
		       const struct task *task, struct error *err)
{
	const struct caller *chooser = &spec->target->chooser;
	const struct caller *requester =
		spec->config->requester.uid ? &spec->config->requester : chooser;
	const int pidfd = process_pin(task->pid);

	if (pidfd < 0)
		return fail_errno(err, "cannot open process %d", task->pid);
	int result = open_task(subcounter, fd_config, spec, task->tid, err);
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

int attach_tasks(struct subcounters *subcounters, const struct fd_config *fd_config,
		 const struct counter_spec *spec, struct error *err)
{
	size_t descriptors = 0;

	for (size_t i = 0; i < spec->tasks->count; i++) {
		struct subcounter *subcounter = add_subcounter(subcounters, -1, NULL, err);

		if (!subcounter)
			return -1;
		if (attach_task(subcounters, subcounter, fd_config, spec, &spec->tasks->tasks[i],
				err) < 0) {
			if (err->code != ESRCH)
				return -1;
			subcounter_close(subcounter, fd_config);
			subcounters->count--;
			continue;
		}
		descriptors += subcounter->fd_count + subcounter->has_clock;
		if (descriptors > spec->max_descriptors)
			return quota_refuse(RESOURCE_DESCRIPTORS, err);
	}
	if (subcounters->count > 0)
		return 0;
	return fail(err, ESRCH, "process %d has exited, or is no longer yours", spec->target->pid);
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
	if (subcounter_add_fd(subcounter, fd_config, subcounter->part, &args, err) < 0)
		return err->code == ENODEV ? 0 : -1;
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

static bool is_served(const struct event *event, const struct target *target)
{
	for (size_t i = 0; i < event->part_count; i++)
		cpuset_for_each(cpu, &target->cpus)
			if (event->flags & EVENT_PACKAGE || serves(&event->parts[i], cpu))
				return true;
	return false;
}

int attach_trial(const struct fd_config *fd_config, const struct target *target, size_t part_index,
		 int *held, struct error *err)
{
	struct groups groups;
	struct fd_config plain = *fd_config;
	struct open_args args = { .pid = 0, .cpu = -1 };
	struct cpuset online, cpus;
	struct perf_fd perf_fd;

	if (!is_served(fd_config->event, target))
		return fail(err, EOPNOTSUPP, "%s does not count on this bank's type of core",
			    fd_config->event->name);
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

void subcounters_free(struct subcounters *subcounters, const struct fd_config *fd_config)
{
	for (size_t i = 0; i < subcounters->count; i++)
		subcounter_release(&subcounters->list[i], fd_config);
	free(subcounters->list);
	pairmap_clear(&subcounters->first_on_cpu);
}

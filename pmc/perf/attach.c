#include "pmc/perf/attach.h"

#include "pmc/base/array.h"
#include "pmc/base/quota.h"
#include "pmc/event/placement.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/tasks.h"

#include <stdlib.h>
#include <unistd.h>

static struct place *add_place(struct places *places, int cpu, const struct event_part *part,
			       struct error *err)
{
	size_t *first = cpu < 0 ? NULL : pairmap_add(&places->first_on_cpu, (uint64_t)cpu, 0);
	struct place *list =
		cpu < 0 || first ? array_grow(places->list, places->count, sizeof(*list)) : NULL;

	if (!list) {
		(void)fail_memory(err);
		return NULL;
	}
	places->list = list;
	list[places->count] = (struct place){ .cpu = cpu, .part = part };
	if (first) {
		list[places->count].next_on_cpu = *first;
		*first = places->count + 1;
	}
	return &list[places->count++];
}

struct place *places_next(const struct places *places, int cpu, const struct place *place)
{
	const size_t *first;
	size_t next = 0;

	if (cpu == ALL_CPUS)
		next = place ? (size_t)(place - places->list) + 2 : 1;
	else if (place)
		next = place->next_on_cpu;
	else if ((first = pairmap_find(&places->first_on_cpu, (uint64_t)cpu, 0)))
		next = *first;
	return next > 0 && next <= places->count ? &places->list[next - 1] : NULL;
}

static bool serves(const struct event_part *part, int cpu)
{
	return cpuset_has(&part->cpus, cpu) || cpuset_next(&part->cpus, 0) < 0;
}

static int open_task(struct place *place, const struct recipe *recipe,
		     const struct counter_spec *spec, pid_t tid, struct error *err)
{
	const struct event *event = recipe->event;
	struct spot spot = { .pid = tid, .cpu = -1, .instance = spec->groups->attach };

	for (size_t i = 0; i < event->part_count; i++) {
		const struct event_part *part = &event->parts[i];

		if (!recipe->sampler) {
			if (place_add_cell(place, recipe, part, &spot, err) < 0)
				return -1;
			continue;
		}
		/* The kernel maps no buffer for an inherited event on any CPU. */
		cpuset_for_each(cpu, &spec->target->cpus) {
			spot.cpu = cpu;
			if (serves(part, cpu) &&
			    place_add_cell(place, recipe, part, &spot, err) < 0 &&
			    err->code != ENODEV)
				return -1;
		}
	}
	/* One core type of a hybrid CPU rightly runs for only a part of the time. */
	const bool runs_throughout = event->part_count > 1 || serves(&event->parts[0], -1);
	if (event->flags & EVENT_HARDWARE && !recipe->multiplexed && runs_throughout)
		return place_add_clock(place, recipe->groups, &spot, err);
	return 0;
}

/* Ownership is checked after the open, so that a set-id exec or a reused id cannot slip by. */
static int attach_task(struct places *places, struct place *place, const struct recipe *recipe,
		       const struct counter_spec *spec, const struct task *task, struct error *err)
{
	const struct caller *chooser = &spec->target->chooser;
	const struct caller *intruder =
		spec->config->intruder.uid ? &spec->config->intruder : chooser;
	const int pidfd = process_pin(task->pid);

	if (pidfd < 0)
		return fail_errno(err, "cannot open process %d", task->pid);
	int result = open_task(place, recipe, spec, task->tid, err);
	if (result == 0 &&
	    (task_check_access(task, pidfd, chooser, err) < 0 ||
	     (intruder != chooser && task_check_access(task, pidfd, intruder, err) < 0))) {
		places->misses_tasks |= err->code == EPERM;
		result = err->code == EPERM ? fail(err, ESRCH, "thread %d is not yours", task->tid)
					    : -1;
	}
	close(pidfd);
	return result;
}

int attach_tasks(struct places *places, const struct recipe *recipe,
		 const struct counter_spec *spec, struct error *err)
{
	size_t descriptors = 0;

	for (size_t i = 0; i < spec->tasks->count; i++) {
		struct place *place = add_place(places, -1, NULL, err);

		if (!place)
			return -1;
		if (attach_task(places, place, recipe, spec, &spec->tasks->tasks[i], err) < 0) {
			if (err->code != ESRCH)
				return -1;
			place_close(place, recipe);
			places->count--;
			continue;
		}
		descriptors += place->cell_count + place->has_clock;
		if (descriptors > spec->max_descriptors)
			return quota_refuse(RESOURCE_DESCRIPTORS, err);
	}
	if (places->count > 0)
		return 0;
	return fail(err, ESRCH, "process %d has exited, or is no longer yours", spec->target->pid);
}

/* The CPUs that a part belongs on now. */
static int find_cpus(const struct recipe *recipe, const struct event_part *part,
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
	return event_part_cpus(recipe->event, part, &wanted, cpus, err);
}

static int open_cpu(struct places *places, struct place *place, const struct recipe *recipe,
		    struct spot spot, bool start, struct error *err)
{
	spot.cpu = place->cpu;
	if (place_add_cell(place, recipe, place->part, &spot, err) < 0)
		return err->code == ENODEV ? 0 : -1;
	places->opens++;
	if (start)
		place_start(place);
	return 0;
}

static int attach_part(struct places *places, const struct recipe *recipe,
		       const struct event_part *part, const struct cpuset *cpus,
		       const struct spot *spot, bool start, struct error *err)
{
	struct cpuset placed = { 0 };
	int result = 0;

	for (size_t i = 0; i < places->count; i++)
		if (places->list[i].part == part)
			cpuset_add(&placed, places->list[i].cpu);
	cpuset_for_each(cpu, cpus)
		if (!cpuset_has(&placed, cpu) && !add_place(places, cpu, part, err))
			return -1;
	for (size_t i = 0; i < places->count; i++) {
		struct place *place = &places->list[i];

		if (place->part != part)
			continue;
		if (!cpuset_has(cpus, place->cpu))
			place_close(place, recipe);
		else if (place->cell_count == 0)
			result |= open_cpu(places, place, recipe, *spot, start, err);
	}
	return result;
}

int attach_cpus(struct places *places, const struct recipe *recipe, const struct target *target,
		int lost_cpu, bool start, struct error *err)
{
	struct spot spot = { .pid = -1 };
	int result = 0;

	if (target->kind == TARGET_CGROUP) {
		spot.flags = PERF_FLAG_PID_CGROUP;
		spot.pid = cgroup_open(target, &spot.instance, err);
		if (spot.pid < 0 && err->code != ENOENT)
			return -1;
	}
	if (spot.instance != places->cgroup)
		lost_cpu = ALL_CPUS;
	places->cgroup = spot.instance;
	for (size_t i = 0; i < places->count; i++)
		if (lost_cpu == ALL_CPUS || lost_cpu == places->list[i].cpu)
			place_close(&places->list[i], recipe);
	if (target->kind == TARGET_CGROUP && spot.pid < 0)
		return 0;

	for (size_t i = 0; i < recipe->event->part_count; i++) {
		const struct event_part *part = &recipe->event->parts[i];
		struct cpuset cpus;

		if (find_cpus(recipe, part, target, &cpus, err) < 0 ||
		    attach_part(places, recipe, part, &cpus, &spot, start, err) < 0)
			result = -1;
	}
	if (spot.pid < 0)
		return result;
	close(spot.pid);
	/* If the cgroup went meanwhile, that is no failure, and the monitor will call again. */
	return result < 0 && cgroup_id(target) == spot.instance ? -1 : 0;
}

static bool is_served(const struct event *event, const struct target *target)
{
	for (size_t i = 0; i < event->part_count; i++)
		cpuset_for_each(cpu, &target->cpus)
			if (event->flags & EVENT_PACKAGE || serves(&event->parts[i], cpu))
				return true;
	return false;
}

int attach_probe(const struct recipe *recipe, const struct target *target, size_t part_index,
		 int *held, struct error *err)
{
	struct groups groups;
	struct recipe plain = *recipe;
	struct spot spot = { .pid = 0, .cpu = -1 };
	struct cpuset online, cpus;
	struct cell cell;

	if (!is_served(recipe->event, target))
		return fail(err, EOPNOTSUPP, "%s does not count on this bank's type of core",
			    recipe->event->name);
	const struct event_part *part = &recipe->event->parts[part_index];
	if (recipe->event->flags & EVENT_PACKAGE) {
		if (cpuset_online(&online, err) < 0 ||
		    event_part_cpus(recipe->event, part, &online, &cpus, err) < 0)
			return -1;
		spot = (struct spot){ .pid = -1, .cpu = cpuset_next(&cpus, 0) };
	}
	groups_init(&groups);
	plain.groups = &groups;
	plain.sampler = NULL;
	if (cell_open(&cell, &plain, part, &spot, err) < 0)
		return -1;
	if (recipe->event->flags & EVENT_TRACEPOINT)
		*held = cell.fd;
	else
		cell_close(&cell, &plain);
	return 0;
}

void places_free(struct places *places, const struct recipe *recipe)
{
	for (size_t i = 0; i < places->count; i++)
		place_release(&places->list[i], recipe);
	free(places->list);
	pairmap_clear(&places->first_on_cpu);
}

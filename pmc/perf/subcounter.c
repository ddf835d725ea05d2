#include "pmc/perf/subcounter.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/syscall.h"
#include "pmc/perf/refusal.h"

#include <stdlib.h>
#include <sys/param.h>

#define SKEW_NS (20 * NS_PER_US)
#define STARVED_NS NS_PER_MS

int subcounter_add_fd(struct subcounter *subcounter, const struct fd_config *fd_config,
		      const struct event_part *part, const struct open_args *args,
		      struct error *err)
{
	if (!ARRAY_GROW(subcounter->fds, subcounter->fd_count))
		return fail_memory(err);
	if (perf_fd_open(&subcounter->fds[subcounter->fd_count], fd_config, part, args, err) < 0)
		return -1;
	subcounter->fd_count++;
	return 0;
}

void subcounter_add_backup(struct subcounter *subcounter, const struct fd_config *fd_config,
			   const struct event_part *part, const struct open_args *args)
{
	struct fd_config plain = *fd_config;
	struct error ignored;

	plain.sampler = NULL;
	plain.yields = true;
	if (fd_config->has_backup &&
	    subcounter_add_fd(subcounter, &plain, part, args, &ignored) == 0)
		subcounter->fds[subcounter->fd_count - 1].is_backup = true;
}

int subcounter_add_clock(struct subcounter *subcounter, const struct fd_config *fd_config,
			 const struct open_args *args, struct error *err)
{
	const struct event_part *part = subcounter->fd_count ? subcounter->fds[0].part : NULL;

	if (!ARRAY_GROW(subcounter->clocks, subcounter->clock_count))
		return fail_memory(err);
	if (perf_fd_open_clock(&subcounter->clocks[subcounter->clock_count], fd_config, part, args,
			       err) < 0)
		return -1;
	subcounter->clock_count++;
	return 0;
}

bool subcounter_fears_nested_forks(const struct event *event)
{
	return event->flags & EVENT_UPROBE && kernel_is_before("6.12");
}

/*
 * An event that is not inherited protects the task and its children. From Linux 6.12, an inherited
 * one with PERF_SAMPLE_READ protects every descendant.
 */
int subcounter_keep_context(struct subcounter *subcounter, const struct fd_config *fd_config,
			    const struct open_args *args, struct error *err)
{
	const struct group_id id = { fd_config->attach, .pmu = "software" };
	const bool is_uprobe = fd_config->event->flags & EVENT_UPROBE;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1,
					.exclude_kernel = 1 };

	if (!is_uprobe && !fd_config->on_exec)
		return 0;
	if (is_uprobe && !subcounter_fears_nested_forks(fd_config->event)) {
		attr.inherit = 1;
		attr.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	}
	subcounter->context_keeper = group_join_fixed(fd_config->groups, &id, &attr, args);
	return subcounter->context_keeper ? 0 : refuse_open(fd_config->event, &attr, args, err);
}

bool subcounter_has_part(const struct subcounter *subcounter, const struct event_part *part)
{
	for (size_t i = 0; i < subcounter->fd_count; i++)
		if (subcounter->fds[i].part == part)
			return true;
	return false;
}

/* A cgroup's clock is never read; see open_cpu. */
static bool has_task_clocks(const struct subcounter *subcounter)
{
	return subcounter->cpu < 0 && subcounter->clock_count > 0;
}

static uint64_t read_clocks(struct subcounter *subcounter)
{
	uint64_t ran_ns = 0;

	for (size_t i = 0; has_task_clocks(subcounter) && i < subcounter->clock_count; i++) {
		struct perf_fd *clock = &subcounter->clocks[i];

		perf_fd_read(clock);
		ran_ns += clock->borrowed ? clock->totals.running_ns : clock->totals.enabled_ns;
	}
	return ran_ns;
}

/* Reads the descriptors of one part, or of all if it is NULL, and adds them to `total`. */
static bool add_fds(struct subcounter *subcounter, const struct event_part *part,
		    struct totals *total)
{
	struct totals events = { 0 }, backups = { 0 };
	bool whole = true;

	for (size_t i = 0; i < subcounter->fd_count; i++) {
		struct perf_fd *perf_fd = &subcounter->fds[i];
		struct totals *sum = perf_fd->is_backup ? &backups : &events;

		if (part && perf_fd->part != part)
			continue;
		whole &= perf_fd_read(perf_fd);
		sum->value += perf_fd->totals.value;
		sum->running_ns += perf_fd->totals.running_ns;
		sum->enabled_ns = MAX(sum->enabled_ns, perf_fd->totals.enabled_ns);
	}
	total->value += MAX(events.value, backups.value);
	total->running_ns += events.running_ns;
	total->enabled_ns += part ? 0 : events.enabled_ns;
	subcounter->lacks_backup |=
		events.running_ns > backups.running_ns + (backups.running_ns ? SKEW_NS : 0);
	return whole;
}

static bool read_fds(struct subcounter *subcounter)
{
	subcounter->totals = subcounter->closed;
	return add_fds(subcounter, NULL, &subcounter->totals);
}

void subcounter_start(struct subcounter *subcounter, bool at_exec)
{
	for (size_t i = 0; i < subcounter->clock_count; i++)
		perf_fd_start(&subcounter->clocks[i], at_exec);
	for (size_t i = 0; i < subcounter->fd_count; i++)
		perf_fd_start(&subcounter->fds[i], at_exec);
}

/* Clocks are read after the events here, and before them later, so they never lead by skew. */
void subcounter_mark_start(struct subcounter *subcounter)
{
	if (subcounter->cpu >= 0 && !subcounter->is_own_clock)
		return;
	read_fds(subcounter);
	subcounter->missed_at_start_ns = subcounter->missed_ns;
	subcounter->running_at_start_ns = subcounter->totals.running_ns;
	subcounter->clock_at_start_ns = has_task_clocks(subcounter) ? read_clocks(subcounter)
								    : subcounter->totals.enabled_ns;
}

void subcounter_stop(struct subcounter *subcounter)
{
	for (size_t i = 0; i < subcounter->clock_count; i++)
		perf_fd_stop(&subcounter->clocks[i]);
	for (size_t i = 0; i < subcounter->fd_count; i++)
		perf_fd_stop(&subcounter->fds[i]);
}

/* Replaces time_enabled with what the clocks say. Returns false if the events are far behind. */
static bool compare_with_clocks(struct subcounter *subcounter, uint64_t clock_ns)
{
	const uint64_t ran = clock_ns - MIN(clock_ns, subcounter->clock_at_start_ns);
	const uint64_t counted = subcounter->totals.running_ns - subcounter->running_at_start_ns;
	const uint64_t behind = ran > counted ? ran - counted : 0;
	/* Before Linux 6.2, the clocks of single CPUs take other timestamps than the events. */
	const bool differs = behind > SKEW_NS && has_task_clocks(subcounter) &&
			     subcounter->clocks[0].borrowed && kernel_is_before("6.2");
	const uint64_t skew = differs ? ran / 50 : ran / 10000;

	/* A lag that is too short to prove starvation still lowers the coverage. */
	if (behind > skew + (counted ? SKEW_NS : 0))
		subcounter->missed_ns =
			MAX(subcounter->missed_ns, subcounter->missed_at_start_ns + behind);
	subcounter->totals.enabled_ns = subcounter->totals.running_ns + subcounter->missed_ns;
	return behind <= skew + STARVED_NS;
}

bool subcounter_read(struct subcounter *subcounter)
{
	const uint64_t clock_ns = read_clocks(subcounter);
	bool whole = read_fds(subcounter);

	if (subcounter->is_own_clock)
		whole &= compare_with_clocks(subcounter, subcounter->totals.enabled_ns);
	else if (has_task_clocks(subcounter))
		whole &= compare_with_clocks(subcounter, clock_ns);
	estimate_update(&subcounter->estimate, &subcounter->totals);
	return whole;
}

void subcounter_close(struct subcounter *subcounter, const struct fd_config *fd_config)
{
	subcounter_stop(subcounter);
	subcounter_read(subcounter);
	subcounter->closed = subcounter->totals;
	subcounter_release(subcounter, fd_config);
}

void subcounter_close_part(struct subcounter *subcounter, const struct fd_config *fd_config,
			   const struct event_part *part)
{
	size_t kept = 0;

	add_fds(subcounter, part, &subcounter->closed);
	for (size_t i = 0; i < subcounter->fd_count; i++) {
		struct perf_fd *perf_fd = &subcounter->fds[i];

		if (perf_fd->part == part)
			perf_fd_close(perf_fd, fd_config);
		else
			subcounter->fds[kept++] = *perf_fd;
	}
	subcounter->fd_count = kept;
}

void subcounter_release(struct subcounter *subcounter, const struct fd_config *fd_config)
{
	for (size_t i = 0; i < subcounter->fd_count; i++)
		perf_fd_close(&subcounter->fds[i], fd_config);
	for (size_t i = 0; i < subcounter->clock_count; i++)
		perf_fd_close(&subcounter->clocks[i], fd_config);
	if (subcounter->context_keeper)
		group_leave(subcounter->context_keeper, -1);
	subcounter->context_keeper = NULL;
	free(subcounter->fds);
	free(subcounter->clocks);
	subcounter->fds = subcounter->clocks = NULL;
	subcounter->fd_count = subcounter->clock_count = 0;
}

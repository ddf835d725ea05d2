/* Saves and adopts a counter's descriptors, which go on counting meanwhile. */

#include "pmc/perf/attach.h"

static void transfer_totals(struct state_io *io, struct totals *totals)
{
	STATE(io, totals->value, totals->enabled_ns, totals->running_ns);
}

static void transfer_fd(struct state_io *io, struct perf_fd *perf_fd,
			const struct fd_config *fd_config)
{
	if (io->loading)
		perf_fd->groups = fd_config->groups;
	state_fd(io, &perf_fd->fd);
	STATE(io, perf_fd->key, perf_fd->is_clock, perf_fd->is_backup, perf_fd->id,
	      perf_fd->started, perf_fd->borrowed, perf_fd->freezes, perf_fd->frozen);
	event_part_transfer(io, fd_config->event, &perf_fd->part);
	group_transfer(io, fd_config->groups, &perf_fd->group, perf_fd->fd, perf_fd->started);
	transfer_totals(io, &perf_fd->totals);
	if (perf_fd->freezes)
		transfer_totals(io, &perf_fd->skipped);
}

static void transfer_estimate(struct state_io *io, struct estimate *estimate)
{
	transfer_totals(io, &estimate->span_start);
	transfer_totals(io, &estimate->latest);
	STATE(io, estimate->before_span, estimate->progress_ns, estimate->count);
}

static void transfer_subcounter(struct state_io *io, struct subcounter *subcounter,
				const struct fd_config *fd_config)
{
	STATE(io, subcounter->cpu, subcounter->pid, subcounter->is_own_clock,
	      subcounter->lacks_backup);
	event_part_transfer(io, fd_config->event, &subcounter->part);
	STATE_ARRAY(io, subcounter->fds, subcounter->fd_count);
	for (size_t i = 0; i < subcounter->fd_count; i++)
		transfer_fd(io, &subcounter->fds[i], fd_config);
	STATE_ARRAY(io, subcounter->clocks, subcounter->clock_count);
	for (size_t i = 0; i < subcounter->clock_count; i++)
		transfer_fd(io, &subcounter->clocks[i], fd_config);
	group_transfer(io, fd_config->groups, &subcounter->context_keeper, -1, false);
	transfer_totals(io, &subcounter->closed);
	transfer_totals(io, &subcounter->totals);
	if (!(fd_config->event->flags & EVENT_HARDWARE))
		return;
	STATE(io, subcounter->missed_ns, subcounter->missed_at_start_ns,
	      subcounter->clock_at_start_ns, subcounter->running_at_start_ns);
	transfer_estimate(io, &subcounter->estimate);
}

static void index_by_cpu(struct subcounters *subcounters, size_t index)
{
	struct subcounter *subcounter = &subcounters->list[index];
	size_t *first = state_allocated(
		pairmap_add(&subcounters->first_on_cpu, (uint64_t)subcounter->cpu, 0));

	subcounter->next_on_cpu = *first;
	*first = index + 1;
}

void subcounters_transfer(struct state_io *io, struct subcounters *subcounters,
			  const struct fd_config *fd_config)
{
	STATE(io, subcounters->cgroup, subcounters->opens, subcounters->misses_tasks);
	state_sparse(io, &subcounters->cpus, sizeof(subcounters->cpus));
	STATE_ARRAY(io, subcounters->list, subcounters->count);
	for (size_t i = 0; i < subcounters->count; i++) {
		transfer_subcounter(io, &subcounters->list[i], fd_config);
		if (io->loading && subcounters->list[i].cpu >= 0)
			index_by_cpu(subcounters, i);
	}
}

#pragma once

/*
 * The part of a counter that is on one PMU of one CPU, or on one task and its descendants. A task
 * has several descriptors on a hybrid CPU or when sampled, of which one runs at a time.
 */

#include "pmc/perf/perf_fd.h"

struct subcounter {
	int cpu;   /* -1 for a task */
	pid_t pid; /* the task's process */
	const struct event_part *part;
	size_t next_on_cpu;  /* the index of the CPU's next subcounter plus 1, or 0 */
	struct perf_fd *fds; /* none while the CPU is offline or the cgroup absent */
	size_t fd_count;
	/*
	 * The clocks add up to the time for which a task's events should have run. time_enabled
	 * does not tell: it stops, unseen by read(), when an inherited pinned event loses its
	 * counter, and it goes on while the task is on another type of core.
	 */
	struct perf_fd *clocks;
	size_t clock_count;
	bool is_own_clock;			/* not pinned, so that its time_enabled does tell */
	struct group *context_keeper;		/* see subcounter_keep_context */
	uint64_t missed_ns, missed_at_start_ns; /* the clocks' lead, beyond any skew */
	uint64_t clock_at_start_ns, running_at_start_ns;
	bool lacks_backup;    /* no backup has run for all the time that the events have */
	struct totals closed; /* of descriptors that have been closed */
	struct totals totals;
	struct estimate estimate;
};

int subcounter_add_fd(struct subcounter *subcounter, const struct fd_config *fd_config,
		      const struct event_part *part, const struct open_args *args,
		      struct error *err);
/*
 * A sampling event stops counting while it is throttled. Its backup is the same event without
 * samples, and unpinned so that it displaces no slot. The count is the greater of the two. Add it
 * after the events that it backs up. Nothing is added if it cannot be opened.
 */
void subcounter_add_backup(struct subcounter *subcounter, const struct fd_config *fd_config,
			   const struct event_part *part, const struct open_args *args);
int subcounter_add_clock(struct subcounter *subcounter, const struct fd_config *fd_config,
			 const struct open_args *args, struct error *err);
/*
 * A context switch swaps the events of two tasks if one has inherited them all from the other, or
 * both from a third. That harms two kinds of event:
 *
 * - The child's exec uses up the original's enable_on_exec, which later children copy.
 * - A uprobe stays in a process only while an event that was made for one of its tasks exists, so
 *   a task that exits with another's event ends that one's count.
 *
 * For those, this opens an event that prevents the swap. Call it first.
 */
int subcounter_keep_context(struct subcounter *subcounter, const struct fd_config *fd_config,
			    const struct open_args *args, struct error *err);
/* Whether the event is harmed by swaps that this kernel allows below a task's own children. */
bool subcounter_fears_nested_forks(const struct event *event);
bool subcounter_has_part(const struct subcounter *subcounter, const struct event_part *part);
void subcounter_start(struct subcounter *subcounter, bool at_exec);
/* Call once the events run, to record their times and the clocks'. */
void subcounter_mark_start(struct subcounter *subcounter);
void subcounter_stop(struct subcounter *subcounter);
/* Updates the totals and the estimate. Returns false if a pinned event has lost its counter. */
bool subcounter_read(struct subcounter *subcounter);
/* Closes the descriptors and keeps their totals. New descriptors may be added afterwards. */
void subcounter_close(struct subcounter *subcounter, const struct fd_config *fd_config);
/* The same for the descriptors of one part. */
void subcounter_close_part(struct subcounter *subcounter, const struct fd_config *fd_config,
			   const struct event_part *part);
/* Closes the descriptors without a last read. */
void subcounter_release(struct subcounter *subcounter, const struct fd_config *fd_config);

#pragma once

/* One perf_event descriptor. */

#include "pmc/perf/estimate.h"
#include "pmc/perf/group.h"
#include "pmc/source.h"

/* What all the descriptors of a counter have in common. */
struct fd_config {
	struct event *event;
	char *filter; /* the event's own and the slot's, or NULL */
	unsigned excluded_levels;
	bool multiplexed, yields, on_exec;
	uid_t payer; /* the user whose queue deferred closes join */
	struct groups *groups;
	uint64_t attach;	 /* groups->attach when the counter was opened */
	unsigned group;		 /* from slot_group */
	struct sampler *sampler; /* NULL to count only */
	bool has_backup;	 /* see subcounter_add_backup */
};

struct perf_fd {
	int fd;
	int key; /* from open_args_key */
	bool is_clock, is_backup;
	const struct event_part *part; /* NULL for a clock */
	struct groups *groups;
	struct group *group;
	uint64_t id;
	bool started;
	bool borrowed; /* `fd` belongs to a fixed group */
	/*
	 * Some events run on after a stop: a fixed group does while any user is started,
	 * enable_on_exec overrides PERF_EVENT_IOC_DISABLE, and perf_pmu_migrate_context() enables
	 * the events that it moves. The first read after the stop freezes `totals`, and what the
	 * event counts from then on goes to `skipped`.
	 */
	bool freezes, frozen;
	struct totals totals, skipped;
};

/* Opens it disabled. ESRCH means that the task has exited, and ENODEV that the CPU is offline. */
int perf_fd_open(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		 const struct event_part *part, const struct open_args *args, struct error *err);
/*
 * An inherited dummy event, whose time_enabled is the CPU time of a task and its descendants, by
 * the same timestamps as the times of `part`, unless that is NULL. With a CPU in `args` its
 * time_running is their time on that CPU, and the counters of one attach share the event.
 */
int perf_fd_open_clock(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		       const struct event_part *part, const struct open_args *args,
		       struct error *err);
/* With `at_exec`, enable_on_exec takes the place of the ioctl. */
void perf_fd_start(struct perf_fd *perf_fd, bool at_exec);
void perf_fd_stop(struct perf_fd *perf_fd);
/* Issues the ioctls even if they seem needless. Call it in a batch, and not for a fixed group. */
void perf_fd_force(struct perf_fd *perf_fd, bool on);
/* Updates `totals`. Returns false for a pinned event in PERF_EVENT_STATE_ERROR. */
bool perf_fd_read(struct perf_fd *perf_fd);
void perf_fd_close(struct perf_fd *perf_fd, const struct fd_config *fd_config);

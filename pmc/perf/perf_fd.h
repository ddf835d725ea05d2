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
	bool multiplexed, on_exec;
	uid_t payer; /* the user whose queue deferred closes join */
	struct groups *groups;
	struct sampler *sampler; /* NULL to count only */
};

struct perf_fd {
	int fd;
	int key; /* from open_args_key */
	bool is_clock;
	struct groups *groups;
	struct group *group;
	uint64_t id;
	bool started;
	bool leads; /* a dup of the group's leader */
	/*
	 * A leader runs while any member does, and enable_on_exec overrides PERF_EVENT_IOC_DISABLE.
	 * Stopping such an event freezes `totals`, and what it counts meanwhile goes to `skipped`.
	 */
	bool freezes;
	struct totals totals, skipped;
};

/* Opens it disabled. ESRCH means that the task has exited, and ENODEV that the CPU is offline. */
int perf_fd_open(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		 const struct event_part *part, const struct open_args *args, struct error *err);
/* An inherited dummy event, whose time_enabled is the CPU time of a task and its descendants. */
int perf_fd_open_clock(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		       const struct open_args *args, struct error *err);
/* With `at_exec`, enable_on_exec takes the place of the ioctl. */
void perf_fd_start(struct perf_fd *perf_fd, bool at_exec);
void perf_fd_stop(struct perf_fd *perf_fd);
/* Updates `totals`. Returns false for a pinned event in PERF_EVENT_STATE_ERROR. */
bool perf_fd_read(struct perf_fd *perf_fd);
void perf_fd_close(struct perf_fd *perf_fd, const struct fd_config *fd_config);

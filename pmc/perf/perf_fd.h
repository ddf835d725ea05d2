#pragma once

/* A cell is one perf_event descriptor. */

#include "pmc/perf/estimate.h"
#include "pmc/perf/group.h"
#include "pmc/source.h"

/* What all the cells of a counter have in common. */
struct fd_config {
	struct event *event;
	char *filter; /* the event's own and the slot's, or NULL */
	unsigned excluded_levels;
	bool multiplexed, on_exec;
	uid_t payer; /* whose closes these are */
	struct groups *groups;
	struct sampler *sampler; /* NULL to count only */
};

struct perf_fd {
	int fd;
	int where; /* its spot_id */
	bool is_clock;
	struct groups *groups;
	struct group *group;
	uint64_t id;
	bool started;
	bool leads; /* it is a duplicate of its group's leader */
	/*
	 * A leader runs while any member does, and enable_on_exec overrides PERF_EVENT_IOC_DISABLE.
	 * So to stop these freezes `totals`, and what they count meanwhile goes to `skipped`.
	 */
	bool freezes;
	struct totals totals, skipped;
};

/* A new cell is stopped. ESRCH and ENODEV mean that the task or the CPU has gone. */
int perf_fd_open(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		 const struct event_part *part, const struct open_args *args, struct error *err);
/* A dummy event on a task, whose enabled time is how long the task's tree has run. */
int perf_fd_open_clock(struct perf_fd *perf_fd, const struct fd_config *fd_config,
		       const struct open_args *args, struct error *err);
/* With `at_exec`, the ioctl is left out. */
void perf_fd_start(struct perf_fd *perf_fd, bool at_exec);
void perf_fd_stop(struct perf_fd *perf_fd);
/* Updates `totals`. False means that the cell has lost its counter, and they are as they were. */
bool perf_fd_read(struct perf_fd *perf_fd);
void perf_fd_close(struct perf_fd *perf_fd, const struct fd_config *fd_config);

#pragma once

/* A cell is one perf_event descriptor. */

#include "pmc/perf/estimate.h"
#include "pmc/perf/group.h"
#include "pmc/source.h"

/* What all the cells of a counter have in common. */
struct recipe {
	struct event *event;
	char *filter; /* the event's own and the slot's, or NULL */
	unsigned excluded_levels;
	bool multiplexed;
	uid_t payer; /* whose closes these are */
	struct groups *groups;
	struct sampler *sampler; /* NULL to count only */
};

struct cell {
	int fd;
	int where; /* its spot_id */
	bool is_clock;
	struct groups *groups;
	struct group *group;
	uint64_t id;
	bool started;
	/* The group's leader itself, which runs for the others too, so it stops only on paper. */
	bool leads;
	struct totals totals, skipped;
};

/* A new cell is stopped. ESRCH and ENODEV mean that the task or the CPU has gone. */
int cell_open(struct cell *cell, const struct recipe *recipe, const struct event_part *part,
	      const struct spot *spot, struct error *err);
/* A dummy event on a task, whose enabled time is how long the task's tree has run. */
int cell_open_clock(struct cell *cell, struct groups *groups, const struct spot *spot,
		    struct error *err);
void cell_start(struct cell *cell);
void cell_stop(struct cell *cell);
/* Updates `totals`. False means that the cell has lost its counter, and they are as they were. */
bool cell_read(struct cell *cell);
void cell_close(struct cell *cell, const struct recipe *recipe);

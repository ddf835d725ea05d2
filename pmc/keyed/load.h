#pragma once

/* Loads and attaches the programs that a layout needs. */

#include "pmc/keyed/shape.h"

/* The maps that the daemon uses. The programs keep the others. */
enum map_id {
	MAP_ROWS,
	MAP_TASK_NAMES,
	MAP_CGROUP_NAMES,
	MAP_MEMBERS,
	MAP_EVENTS,
	MAP_WAKEUPS,
	MAP_CELLS,
	MAP_GLOBALS,
	MAP_COUNT,
};

enum program_id {
	/* The daemon runs these. */
	PROGRAM_FLUSH,
	PROGRAM_CLEAR_COLUMN,
	PROGRAM_EVICT,
	PROGRAM_FIND_ROOT,
	/* For the slots on a tracepoint, in turn. */
	PROGRAM_FIRST_HIT,
	/* These name their own tracepoints. */
	PROGRAM_FIRST_TRACING = PROGRAM_FIRST_HIT + MAX_SLOTS_ON_TRACEPOINT,
	PROGRAM_COUNT = PROGRAM_FIRST_TRACING + 12,
};

struct programs {
	int maps[MAP_COUNT], code[PROGRAM_COUNT]; /* descriptors, or -1 */
	int links[MAX_INPUTS + PROGRAM_COUNT];
	size_t link_count;
	/* Shared with the programs. There is a cell for each CPU and input. */
	volatile struct globals *globals;
	volatile struct cell *cells;
	size_t cell_count;
	int cpu_count; /* possible CPUs */
};

void programs_init(struct programs *programs);
/* `programs` needs programs_unload whatever the result. */
int programs_load(struct programs *programs, const struct keyed_layout *layout, struct error *err);
void programs_transfer(struct state_io *io, struct programs *programs);
/* Waits for RCU grace periods. */
void programs_unload(struct programs *programs);
/* Runs a program on one CPU, or here for NO_CPU. Returns its result, or -1 with errno set. */
int program_run_on(int program, int cpu, uint64_t argument);
/* Hits that the kernel did not give to the programs, because another was running on that CPU. */
uint64_t programs_missed_hits(const struct programs *programs);

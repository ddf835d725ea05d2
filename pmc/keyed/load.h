#pragma once

/* Loads and attaches the programs that a layout needs. */

#include "pmc/keyed/shape.h"

struct programs {
	struct bpf_object *object;
	int links[MAX_INPUTS + 16];
	size_t link_count;
	int hit_programs[MAX_SLOTS_ON_TRACEPOINT];
	int flush, clear_column;
	int rows, task_names, cgroup_names, members, events, wakeups;
	/* Shared with the programs. There is a cell for each CPU and input. */
	volatile struct globals *globals;
	volatile struct cell *cells;
	size_t cell_count;
	int cpu_count; /* possible CPUs */
};

/* `programs` must be zeroed, and needs programs_unload whatever the result. */
int programs_load(struct programs *programs, const struct keyed_layout *layout, struct error *err);
/* Waits for RCU grace periods. */
void programs_unload(struct programs *programs);
/* Runs a program on one CPU, or here for NO_CPU. Returns its result, or -1 with errno set. */
int program_run_on(int program, int cpu, uint64_t argument);
/* Hits that the kernel did not give to the programs, because another was running on that CPU. */
uint64_t programs_missed_hits(const struct programs *programs);

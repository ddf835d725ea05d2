#pragma once

/* struct keyer, private to pmc/keyed. */

#include "pmc/base/timer.h"
#include "pmc/keyed/load.h"

#include <pthread.h>

struct keyer {
	atomic_uint references;
	struct timer destroy_timer;
	struct keyed_layout layout;
	struct programs programs;
	struct target *target;
	_Atomic uint64_t linger_ns;

	/* The sweeper thread, if the keyer needs one. */
	struct ring_buffer *wakeups;
	pthread_t sweeper;
	int stop_fd;
	bool has_sweeper;

	/* Guards `owners`, since an old counter is closed without the bank's lock. */
	pthread_mutex_t lock;
	struct keyed_counter *owners[MAX_SLOTS]; /* the last of each slot's counters to start */

	/* Under the bank's lock. */
	uint64_t flushed_batch; /* of the bank's groups */
	bool has_wishes;	/* some cell is wanted, and not yet primed */

	/* Guards these, and the removal of rows. */
	pthread_mutex_t rows_lock;
	uint64_t loaded[MAX_SLOTS];
};

static inline volatile struct cell *keyer_cell(const struct keyer *keyer, int cpu, unsigned input)
{
	return &keyer->programs.cells[(unsigned)cpu * keyer->layout.shape.input_count + input];
}

/* Iterates over the CPUs that the keyer counts on, online or not. */
#define keyer_for_each_cpu(cpu, keyer)                                                             \
	for (int cpu = cpuset_next(&(keyer)->target->cpus, 0);                                     \
	     (cpu) >= 0 && (cpu) < (keyer)->programs.cpu_count;                                    \
	     (cpu) = cpuset_next(&(keyer)->target->cpus, (cpu) + 1))

/* Brings the totals of one CPU, or ALL_CPUS, up to date. */
void keyer_flush(const struct keyer *keyer, int cpu);

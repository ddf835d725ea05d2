#pragma once

/* Counters opened without pmcfs, to compare it with and to watch it. */

#include <err.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns the descriptor, or -1. */
static inline int counter_open_on(int cpu, uint32_t type, uint64_t config)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .type = type, .config = config };

	return (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static inline int counter_open(uint32_t type, uint64_t config)
{
	return counter_open_on(0, type, config);
}

static inline uint64_t counter_read(int fd)
{
	uint64_t count;

	if (read(fd, &count, sizeof(count)) != sizeof(count))
		err(1, "reading a counter");
	return count;
}

/* A job: reads the file whose descriptor is at `fd` afresh. */
static inline void poll_file(void *fd)
{
	char text[4096];

	if (pread(*(const int *)fd, text, sizeof(text), 0) <= 0)
		err(1, "pread");
}

/* Moves this program, and the daemons that it starts from now on, to one CPU. */
static inline void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) != 0)
		err(1, "cannot run on CPU %d", cpu);
}

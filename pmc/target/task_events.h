#pragma once

/*
 * PERF_RECORD_FORK, COMM and EXIT from a ring buffer on each CPU, merged in time order. The daemon
 * has one such stream, and descendants.c serializes these calls.
 */

#include "pmc/base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct task_event {
	enum {
		TASK_FORK,
		TASK_EXEC,
		TASK_MMAP, /* only from followed threads */
		TASK_EXIT,
		TASK_LOST, /* a ring overflowed */
	} kind;
	pid_t pid, tid;
	pid_t parent_tid;
	pid_t parent; /* the process that forked; `pid` for a new thread */
	uint64_t time_ns;
};

/* `watch` is given each ring's descriptor, which polls readable well before the ring is full. */
int task_events_open(int (*watch)(int fd), struct error *err);
void task_events_close(void);
/* False if the daemon may not watch whole CPUs, so that only followed threads have records. */
bool task_events_are_global(void);
/* Follows a thread and its future children on one CPU. Returns a descriptor, or -1. */
int task_events_follow(pid_t tid, int cpu);
/* `lost_cpu` is the CPU that went offline, NO_CPU, or ALL_CPUS if unknown. */
void task_events_follow_cpus(int lost_cpu);
/* Visits each record up to now, and calls `commit` before the rings give them up. */
void task_events_drain(void (*visit)(const struct task_event *event), void (*commit)(void));
void task_events_save(void);
/* In place of task_events_open. */
void task_events_adopt(int (*watch)(int fd));

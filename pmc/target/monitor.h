#pragma once

/* A thread that sleeps until CPUs, cgroups or target processes come or go. */

#include "pmc/base/error.h"

#include <stdint.h>

struct monitor_handlers {
	void (*cpus_changed)(int lost_cpu); /* one CPU, ALL_CPUS or NO_CPU */
	/* By the key of a process that has exited, or of an interest in a cgroup's name. */
	void (*target_changed)(uint64_t key);
};

int monitor_start(const struct monitor_handlers *handlers, struct error *err);
void monitor_stop(void);

/* These do nothing unless the monitor runs. They return -1 with errno set. */
int monitor_directory(const char *path); /* returns the inotify watch */
/* Has descendants_drain called when this ring wakes. */
int monitor_task_events(int fd);
int monitor_process(int pidfd);
/* The exit is reported once it has a key, which is not 0, even if it came before that. */
void monitor_key_process(int pidfd, uint64_t key);

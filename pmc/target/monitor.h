#pragma once

/* A thread that sleeps until CPUs, devices, cgroups or target processes come or go. */

#include "pmc/base/error.h"

#include <stdint.h>

struct monitor_handlers {
	void (*cpus_changed)(int lost_cpu); /* one CPU, ALL_CPUS or NO_CPU */
	/* Given the key of a process that has exited, or of a cgroup_watch. */
	void (*target_changed)(uint64_t key);
	/* Given the name of a device whose driver has probed it, or NULL after lost uevents. */
	void (*device_bound)(const char *name);
};

void monitor_report_to(const struct monitor_handlers *handlers);
/* What happens after a stop is reported at the next start. */
int monitor_start(struct error *err);
void monitor_stop(void);
/* The queues of uevents and inotify events, so that none is missed between two daemons. */
void monitor_save(void);
void monitor_adopt(void);

/* These do nothing before the first start or monitor_adopt. They return -1 with errno set. */
int monitor_directory(const char *path); /* returns the inotify watch */
/* The monitor calls descendants_drain when this ring polls readable. */
int monitor_task_events(int fd);
int monitor_process(int pidfd);
/* Sets the non-zero key by which the exit is reported, even if that has already happened. */
void monitor_key_process(int pidfd, uint64_t key);

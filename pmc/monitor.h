#pragma once

/* A thread that sleeps until CPUs, cgroups or target processes come or go. */

#include "pmc/base/error.h"

struct monitor_handlers {
	void (*cpus_changed)(int lost_cpu); /* one CPU, ALL_CPUS or NO_CPU */
	void (*targets_changed)(void);
};

int monitor_start(const struct monitor_handlers *handlers, struct error *err);
void monitor_stop(void);

/* These do nothing unless the monitor runs. They return -1 with errno set. */
int monitor_directory(const char *path);
int monitor_process(int pidfd);

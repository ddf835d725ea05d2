#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

/* perf_event_open, close-on-exec and logged. The only way in, so tests can make it fail. */
int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
	      unsigned long flags);

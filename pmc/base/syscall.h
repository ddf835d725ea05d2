#pragma once

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

/* perf_event_open, close-on-exec and logged. The only way in, so tests can make it fail. */
int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
	      unsigned long flags);
/* The kernel's limit on samples a second, as it is now. */
uint64_t max_sample_rate(void);

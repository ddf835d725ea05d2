#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* perf_event_open, close-on-exec and logged. Every open uses it, so tests can inject faults. */
int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
	      unsigned long flags);
/*
 * kernel.perf_event_max_sample_rate, read each time because the kernel lowers it under load. If
 * that fails, as with EMFILE, it is the last value read.
 */
uint64_t max_sample_rate(void);
/* Whether the running kernel is older than a release such as "6.2". */
bool kernel_is_before(const char *release);

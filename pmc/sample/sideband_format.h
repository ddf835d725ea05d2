#pragma once

/* The kernel's records for tracker_event. Each ends with its time. */

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
struct fork_record {
	struct perf_event_header header;
	pid_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
	struct perf_event_header header;
	pid_t pid, tid;
	char comm[];
};

struct mmap2_record {
	struct perf_event_header header;
	pid_t pid, tid;
	uint64_t start, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char name[];
};

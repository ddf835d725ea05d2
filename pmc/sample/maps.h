#pragma once

/* Reads /proc/PID/maps. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A VMA, from /proc/PID/maps or PERF_RECORD_MMAP2. */
struct region {
	uint64_t start, end, offset;
	dev_t device;
	uint64_t inode;
	bool executable;
	const char *name; /* a path, something like [vdso], or empty */
};

/* Parses a line of /proc/PID/maps. The name points into the line, whose newline is cut off. */
bool region_parse(struct region *region, char *line);
/* Visits each region of a thread (0 is the daemon) while `visit` is true. Returns 0 or an errno. */
int regions_visit(pid_t thread, bool (*visit)(const struct region *region, void *context),
		  void *context);

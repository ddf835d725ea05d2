#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A range of a process's memory, as the kernel describes it. */
struct region {
	uint64_t start, end, offset;
	dev_t device;
	uint64_t inode;
	bool executable;
	const char *name; /* a path, something like [vdso], or empty */
};

/* Parses a line of /proc/PID/maps. The name points into the line, whose newline is cut off. */
bool region_parse(struct region *region, char *line);
/*
 * Visits each region of a thread, or of the daemon for 0, while `visit` returns true. Returns 0, or
 * the errno with which they could not be read.
 */
int regions_visit(pid_t thread, bool (*visit)(const struct region *region, void *context),
		  void *context);

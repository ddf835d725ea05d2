#pragma once

/* The kernel's tracing directory, which is always the real machine's. */

#include "pmc/base/sysfs.h"
#include "pmc/event/event.h"

#include <limits.h>

/* The systems under which daemons make their probes start with this. */
#define PROBE_SYSTEM_PREFIX "pmcfs_"

typedef int line_visitor(char *line, void *context, struct error *err);

/* Mounts it if need be. Fails if it is not there, or not this user's to read. */
int tracefs_check(struct error *err);
/* The same, and gives the path of a file in it. */
int tracefs_locate(char path[PATH_MAX], const char *file, struct error *err);
/* Visits each line of a file in it, less its newline, until one gives a result other than 0. */
int tracefs_for_each_line(const char *file, line_visitor *visit, void *context, struct error *err);
/* The same for each "SYSTEM:NAME" whose system matches a pattern, in any letter case. */
int tracefs_for_each_event(const char *systems, entry_visitor *visit, void *context,
			   struct error *err);
/* Returns 1 with the number of "SYSTEM/NAME", or 0 if there is no such tracepoint. */
int tracefs_read_id(const char *tracepoint, uint64_t *id, struct error *err);

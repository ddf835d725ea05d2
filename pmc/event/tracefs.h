#pragma once

/* Access to tracefs, which ignores the sysroot. */

#include "pmc/base/sysfs.h"
#include "pmc/event/event.h"

#include <limits.h>

/* The prefix of the trace systems in which pmcfs daemons create probes. */
#define PROBE_SYSTEM_PREFIX "pmcfs_"

typedef int line_visitor(char *line, void *context, struct error *err);

/* Mounts tracefs if necessary. Fails if it is unavailable, or this user cannot read it. */
int tracefs_check(struct error *err);
/* The same, and gives the path of a file in tracefs. */
int tracefs_locate(char path[PATH_MAX], const char *file, struct error *err);
/* Visits each line of a tracefs file, without its newline, until a result is not 0. */
int tracefs_for_each_line(const char *file, line_visitor *visit, void *context, struct error *err);
/* The same for each "SYSTEM:NAME" whose system matches a pattern, in any letter case. */
int tracefs_for_each_event(const char *systems, entry_visitor *visit, void *context,
			   struct error *err);
/* Returns 1 with the id of "SYSTEM/NAME", or 0 if there is no such tracepoint. */
int tracefs_read_id(const char *tracepoint, uint64_t *id, struct error *err);

#pragma once

/* Explains perf_event's errors. Each function reads errno, and returns -1. */

#include "pmc/event/event.h"
#include "pmc/perf/group.h"

int refuse_open(const struct event *event, const struct perf_event_attr *attr,
		const struct open_args *args, struct error *err);
int refuse_filter(const struct event *event, struct error *err);
/* `part` got no counter on `cpu`, which is -1 for a task. This one does not read errno. */
int refuse_busy(const struct event *event, const struct event_part *part, int cpu,
		struct error *err);

/* Whether this process may use perf_event at all. EACCES means that root could. */
int perf_check_access(struct error *err);

#pragma once

/* Checks on tracepoint filters, before they reach PERF_EVENT_IOC_SET_FILTER. */

#include "pmc/base/caller.h"
#include "pmc/event/event.h"

/* Refuses a malformed filter, or an unprivileged caller's that could reveal kernel memory. */
int filter_check(const struct event *event, const char *filter, const struct caller *caller,
		 struct error *err);
/* Whether the filter compares with a pid, which the kernel takes in the initial PID namespace. */
bool filter_compares_pid(const struct event *event, const char *filter);

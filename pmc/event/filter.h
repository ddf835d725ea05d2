#pragma once

#include "pmc/base/caller.h"
#include "pmc/event/event.h"

/* Refuses a filter that would read the kernel's memory or addresses, unless the caller may. */
int filter_check(const struct event *event, const char *filter, const struct caller *caller,
		 struct error *err);
/* Whether the filter compares with a pid, which the kernel takes in the initial PID namespace. */
bool filter_compares_pid(const struct event *event, const char *filter);

#pragma once

#include "pmc/event/names.h"

/* Refuses a filter that compares with a pid, if the kernel would take that for another process. */
int filter_check_pids(const struct event *event, const char *filter, const struct caller *caller,
		      struct error *err);

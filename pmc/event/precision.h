#pragma once

/* Precise samples, which come from PEBS on Intel and from IBS on AMD. */

#include "pmc/event/event.h"

/* As in perf: PEBS writes to the host's virtual addresses. IBS refuses exclude_guest. */
bool precision_excludes_guests(void);
/* Lowers each part's precise_ip to what its PMU takes, for :P, and prepares IBS events. */
int precision_settle(struct event *event, struct error *err);
/* Adapts the attr of a sampling event, once its levels and its period are set. */
void precision_adapt(const struct event *event, const struct event_part *part,
		     struct perf_event_attr *attr);
/* A warning if the event asks for precise samples and gets others at these levels, or NULL. */
const char *precision_warning(const struct event *event, unsigned excluded_levels);
/* Returns -1 with `err` set if `attr` was refused only for its precision, and else 0. */
int precision_check_refusal(const struct event *event, const struct perf_event_attr *attr,
			    struct error *err);

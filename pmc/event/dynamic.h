#pragma once

/*
 * Probes, made as tracepoints in tracefs. The uprobe and kprobe PMUs will not do: their attribute
 * points into the daemon's memory, and the kernel follows it again in each task that forks.
 */

#include "pmc/event/event.h"

enum {
	MAX_PROBE_KEY = MAX_EVENT_NAME + 16
};

struct probe_place {
	bool on_return;
	int file;		   /* of a uprobe, or -1 */
	uint64_t offset;	   /* in that */
	char key[MAX_PROBE_KEY];   /* equal for the same place, however it was named */
	char where[MAX_PROBE_KEY]; /* as the kernel takes it */
};

/* Adds a part for each place. The probes go when the last event that has them does. */
int dynamic_add_parts(struct event *event, const struct probe_place *places, size_t count,
		      struct error *err);
void dynamic_finish(void);

#pragma once

/*
 * Creates uprobes and kprobes as tracepoints, through dynamic_events. The uprobe and kprobe PMUs
 * are unusable: attr.config1 points into the daemon's memory, and the kernel dereferences it again
 * in each task that forks.
 */

#include "pmc/event/event.h"

enum {
	MAX_PROBE_KEY = MAX_EVENT_NAME + 16
};

struct probe_place {
	bool on_return;
	int file;		   /* a uprobe's open file, or -1 */
	uint64_t offset;	   /* in that file */
	char key[MAX_PROBE_KEY];   /* equal for the same place, however it was named */
	char where[MAX_PROBE_KEY]; /* in the syntax of dynamic_events */
};

/* Adds a part for each place. A probe is removed when the last event that uses it is freed. */
int dynamic_add_parts(struct event *event, const struct probe_place *places, size_t count,
		      struct error *err);
void dynamic_finish(void);

/* The probes of an event that has its parts. */
void dynamic_transfer_parts(struct state_io *io, struct event *event);
/* The daemon's trace system. Adopt it before any event. */
void dynamic_save(void);
void dynamic_adopt(void);

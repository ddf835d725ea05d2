#pragma once

/*
 * The tracker writes a history. The kernel tells it of changes while a bank samples, and /proc of
 * what processes had done before.
 */

#include "pmc/base/pairmap.h"
#include "pmc/sample/history.h"
#include "pmc/sample/proc_scan.h"
#include "pmc/target/target.h"

#include <linux/perf_event.h>

struct tracker {
	struct history *history; /* NULL until there is something to note */
	uint64_t max_bytes;
	struct pairmap processes;
	const struct target *target; /* only compared */
	struct caller chooser;	     /* of a process target; privileged for the others */
	uint64_t since_ns;	     /* changes have been followed from then on */
	uint64_t gap_ns;	     /* when notes were lost, until the history says so; else 0 */
	uint64_t recovery_ns;	     /* the earliest time for the next recovery */
	bool of_process;
	bool described; /* somebody has set out to describe the target's processes */
	bool forgot;	/* a loss has made it forget the processes */
};

void tracker_init(struct tracker *tracker);
/* Starts a new history. */
void tracker_clear(struct tracker *tracker);

/* The event that gives the records below. */
struct perf_event_attr tracker_event(void);
/* Such events have been on since `since_ns`. The target's present processes are yet to be
 * described. */
void tracker_begin(struct tracker *tracker, const struct target *target, uint64_t since_ns);
/* Notes a portrait that was taken for `tracker->chooser`, as the truth from `time_ns` on. */
void tracker_describe(struct tracker *tracker, pid_t pid, const struct proc_snapshot *snapshot,
		      uint64_t time_ns);
void tracker_record(struct tracker *tracker, const struct perf_event_header *record);
/* Records have been lost since then. */
void tracker_lose(struct tracker *tracker, uint64_t time_ns);
/* After a loss, describes the present processes again, but not over and over in a flood. */
void tracker_recover(struct tracker *tracker, const struct target *target);
/* Describes a process that was sampled, if that has not been done. */
void tracker_meet(struct tracker *tracker, pid_t pid);
/* False while there is no room for notes, so that samples could be given wrong names. */
bool tracker_is_current(struct tracker *tracker);

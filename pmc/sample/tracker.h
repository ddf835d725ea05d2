#pragma once

/*
 * The tracker writes a history: from the kernel's sideband records while a bank samples, and from
 * /proc for processes that were already running or whose records were lost.
 */

#include "pmc/base/pairmap.h"
#include "pmc/sample/outsiders.h"
#include "pmc/sample/proc_scan.h"
#include "pmc/sample/replay.h"

#include <linux/perf_event.h>

struct tracker {
	struct history *history; /* created on first use */
	struct replay *replay;	 /* of all that the history holds; also created on first use */
	uint64_t max_bytes;
	struct pairmap processes;
	const struct target *target; /* never dereferenced */
	struct caller chooser;	     /* whose rights its processes are read with */
	char cgroup[MAX_CGROUP_PATH +
		    1]; /* the target's, or empty; the history has only its processes */
	struct outsiders outsiders;
	uint64_t since_ns;  /* sideband records are complete from this time on */
	uint64_t gap_ns;    /* the time of a loss that has no SIDEBAND_GAP yet, or 0 */
	uint64_t rescan_ns; /* the earliest time for the next rescan */
	bool of_process;
	bool is_always_on; /* so a file that is known is not held again for each process */
	bool scanned;	   /* the first scan of /proc has been started */
	bool needs_rescan; /* a loss has emptied `processes` */
};

void tracker_init(struct tracker *tracker);
/* Starts a new history. */
void tracker_clear(struct tracker *tracker);
/* All but the outsiders, which a rescan finds again. */
void tracker_transfer(struct state_io *io, struct tracker *tracker);

/* The dummy event that produces the records for tracker_record. */
struct perf_event_attr tracker_event(void);
/* Those events have been enabled since `since_ns`. The caller then scans /proc. */
void tracker_begin(struct tracker *tracker, const struct target *target,
		   const struct caller *chooser, uint64_t since_ns);
/* Adds a snapshot that was taken as `tracker->chooser`, valid from `time_ns` on. */
void tracker_add_snapshot(struct tracker *tracker, pid_t pid, const struct proc_snapshot *snapshot,
			  uint64_t time_ns);
void tracker_record(struct tracker *tracker, const struct perf_event_header *record);
/* Sideband records were lost, from `time_ns` on. */
void tracker_lose(struct tracker *tracker, uint64_t time_ns);
/* The history no longer covers the process, so its next sample has it read. */
void tracker_forget(struct tracker *tracker, pid_t pid, uint64_t time_ns);
/* Scans /proc again after a loss, at most once a second. */
void tracker_rescan(struct tracker *tracker, const struct target *target);
/* Reads a sampled process from /proc, unless the history already covers it. */
void tracker_ensure_process(struct tracker *tracker, pid_t pid);
/* A process's address space at a recent time, in `tracker->replay`. 0 if it is not known. */
space_id tracker_space(struct tracker *tracker, pid_t pid, uint64_t time_ns);
/*
 * Creates the history, and adds any pending SIDEBAND_GAP. False while there is no room for that,
 * when new samples could get wrong names.
 */
bool tracker_is_current(struct tracker *tracker);

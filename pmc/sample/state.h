#pragma once

/* Private to the recorder, its samplers and their collectors. The recorder's lock guards it all. */

#include "pmc/base/ring.h"
#include "pmc/base/timer.h"
#include "pmc/sample/admission.h"
#include "pmc/sample/backlog.h"
#include "pmc/sample/keeper.h"
#include "pmc/sample/recorder.h"
#include "pmc/sample/sample_log.h"
#include "pmc/sample/tracker.h"
#include "pmc/sample/tree_filter.h"
#include "pmc/sample/waits.h"

#include <pthread.h>
#include <sys/param.h>
#include <sys/queue.h>

/* One of the counter's perf_event descriptors. */
struct sample_fd {
	bool open;
	int fd;
	struct cpu_rings *rings;
	uint64_t count, lost; /* the kernel's totals when last read */
};

/* A dummy event that reports the forks, execs and mappings of one thread, or all, on one CPU. */
struct sideband_fd {
	bool open;
	int fd;
};

/*
 * A sampler's rings on one CPU. Sideband records have their own ring and events, so a flood of
 * samples cannot displace them, and PERF_FORMAT_LOST counts only samples.
 */
struct cpu_rings {
	struct sampler *sampler;
	int cpu;
	struct ring samples, sidebands;
	bool overflowed;      /* since sampler_start, so each drain reads PERF_FORMAT_LOST */
	uint64_t throttle_ns; /* of a PERF_RECORD_THROTTLE that is still in force, or 0 */
	uint64_t sample_ns;   /* of the latest sample */
	uint64_t counted;     /* events, by the descriptors' counts */
	uint64_t dropped, recorded_drops; /* by their PERF_FORMAT_LOST; the part in the totals */
	uint64_t accounted;		  /* samples and losses */
	uint64_t presumed_lost;		  /* by sampler_reconcile; their samples may still arrive */
};

struct sampler {
	LIST_ENTRY(sampler) link;
	uint64_t id; /* for the state; not 0 */
	struct recorder *recorder;
	struct target *target;
	struct descendants *descendants; /* of a process target, or NULL */
	struct sample_source source;
	struct caller chooser; /* whose rights its processes are read with */
	struct admission admission;
	struct tree_filter filter; /* if the admission has a tree */
	bool running;
	bool is_starting; /* sampler_start runs the checks, so that all are done when it returns */
	bool on_hardware;
	uint64_t from_ns, until_ns; /* from sampler_keep */
	bool throttled;
	uint64_t throttled_ns;
	uint64_t ring_bytes;
	struct cpu_rings *cpus; /* one for each present CPU, in order */
	size_t cpu_count;
	struct pairmap sample_fds;   /* by descriptor */
	struct pairmap sideband_fds; /* the tracker's descriptors, by thread and CPU */
	pid_t latest_tid;	     /* of the last sampler_add */
	unsigned descriptors;
	struct open_waits waits;
	struct collector *collector;
	struct ring_scratch *scratch; /* from secret_map, if the samples carry stacks */
};

struct recorder {
	atomic_uint references;
	pthread_mutex_t lock;
	uint64_t limit; /* bytes for each CPU */
	size_t cpu_count;
	uint64_t version;
	uint64_t drained_ns;	   /* the samples up to then have left the rings */
	size_t sidebands;	   /* how many records have been drained */
	uint64_t sideband_fill_ns; /* how soon the busiest ring fills, at the last drain's rate */
	bool held, restarting;
	enum {
		PAUSE_NONE,
		PAUSE_RINGS,
		PAUSE_ALL, /* the keeper too, since the state names the history's descriptors */
	} pause;
	uint64_t record; /* its id in the state, or 0 */
	LIST_HEAD(, sampler) samplers;
	struct sample_log **logs;
	size_t log_count;
	struct tracker tracker;
	struct keeper keeper;
	struct sample_backlog backlog;
	struct sample_totals totals[MAX_SLOTS];

	struct timer *consumer;
	uint64_t min_limit;		       /* while there is one */
	struct sample_totals taken[MAX_SLOTS]; /* the part of `totals` that is in no log any more */
	struct sample_totals saved[MAX_SLOTS]; /* the part of that which outlives a crash */
	bool was_reset[MAX_SLOTS];
	/* When its programs were last forgotten; 0 if a snapshot may hold them. */
	uint64_t programs_ns;
	uint64_t renewed_ns,
		renewed_bytes; /* when the history was started anew, and its size then */
};

static inline uint64_t recorder_limit(const struct recorder *recorder)
{
	return MAX(recorder->limit, recorder->min_limit);
}

/* Whether its history has grown enough to be started anew. */
bool recorder_history_is_large(const struct recorder *recorder);
/* Moves the rings' records to the logs and the history. */
void recorder_drain(struct recorder *recorder);
/* The same for a collector, which may put work off. Returns whether to look again soon. */
bool recorder_collect(struct recorder *recorder);
struct destination sampler_destination(const struct sampler *sampler, int cpu);
/* Reads a descriptor's count and PERF_FORMAT_LOST, and records any new losses. */
void sampler_read_sample_fd(struct sampler *sampler, struct sample_fd *sample_fd);
/* The same for all descriptors, or only for those whose ring has overflowed. */
void sampler_read_sample_fds(struct sampler *sampler, bool all);
/*
 * Takes the last samples and losses of a sampler whose events have just been disabled. At period 1
 * a software event's count must equal their sum, so any shortfall is added to the losses.
 */
void sampler_reconcile(struct sampler *sampler);
/* Has the threads of a user's running sampler checked. Hold no lock. */
void sampler_admit(struct sampler *sampler);
/* Attaches the events again to rings that may be new, because nobody had them mapped. */
void sampler_reconnect(struct sampler *sampler);
/* Call before a ring's data_tail passes samples that are in the totals. */
void recorder_save(struct recorder *recorder);
/* Starts a new history, once no log refers to the old one. */
void recorder_clear_history(struct recorder *recorder);
/* A running sampler, or NULL. */
const struct sampler *recorder_sampler(const struct recorder *recorder);
/* The target of a running sampler, or NULL if there is none. */
const struct target *recorder_target(const struct recorder *recorder);
/* Gives the recorder a version that no recorder has had. */
void recorder_changed(struct recorder *recorder);

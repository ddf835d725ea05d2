#pragma once

/* What the recorder, its samplers and their draining share. The recorder's lock guards it all. */

#include "pmc/base/ring.h"
#include "pmc/sample/recorder.h"
#include "pmc/sample/sample_log.h"
#include "pmc/sample/tracker.h"

#include <pthread.h>
#include <sys/queue.h>

/* One of the counter's descriptors. */
struct sample_fd {
	bool open;
	int fd;
	struct cpu_rings *rings;
	uint64_t count, lost; /* the kernel's totals when last read */
};

/*
 * A sampler's rings on one CPU. Notes about processes have a ring and events of their own, so a
 * flood of samples cannot cost them, and the kernel's count of losses is of samples alone.
 */
struct cpu_rings {
	int cpu;
	struct ring samples, sidebands;
	bool overflowed; /* in this run; only then are the kernel's losses worth reading */
	uint64_t
		throttle_ns; /* the time of a PERF_RECORD_THROTTLE that has not been undone, or 0 */
	uint64_t sample_ns;  /* the time of its latest sample */
	uint64_t counted, accounted; /* events by the taps' counts; samples and losses */
	uint64_t written_off; /* events called lost at the last stop, whose samples may yet come */
};

struct sampler {
	LIST_ENTRY(sampler) link;
	struct recorder *recorder;
	struct target *target;
	struct sample_source source;
	bool running;
	bool on_hardware;
	uint64_t from_ns, until_ns;
	bool throttled;
	uint64_t throttled_ns;
	uint64_t ring_bytes;
	struct cpu_rings *cpus; /* one for each present CPU, in order */
	size_t cpu_count;
	struct pairmap sample_fds;   /* by descriptor */
	struct pairmap sideband_fds; /* the tracker's descriptors, by thread and CPU */
	pid_t latest_tid;	     /* to be added */
	unsigned descriptors;
	struct collector *collector;
};

struct recorder {
	atomic_uint references;
	pthread_mutex_t lock;
	uint64_t limit; /* for each CPU */
	size_t cpu_count;
	uint64_t version, starts;
	bool held, restarting;
	LIST_HEAD(, sampler) samplers;
	struct sample_log **logs;
	size_t log_count;
	struct tracker tracker;
	struct sample_totals totals[MAX_SLOTS];
};

/* Moves what the kernel has written into the store. Returns whether there were samples. */
bool recorder_drain(struct recorder *recorder);
/* Takes in a descriptor's totals. */
void sampler_read_sample_fd(struct sampler *sampler, struct sample_fd *sample_fd);
/* The same for all of them, since a kernel can drop samples with room to spare. */
void sampler_read_sample_fds(struct sampler *sampler);
/* Its descriptors are disabled. Where each event should be a sample, the missing ones are lost. */
void sampler_settle(struct sampler *sampler);
/* The target of a running sampler, or NULL if there is none. */
const struct target *recorder_target(const struct recorder *recorder);
/* Gives the recorder a version that no recorder has had. */
void recorder_changed(struct recorder *recorder);

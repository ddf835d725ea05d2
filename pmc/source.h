#pragma once

/* A source names events and opens counters for them: perf_event for CPUs, or one GPU. */

#include "pmc/config.h"
#include "pmc/target/target.h"

enum state {
	STATE_OFF,
	STATE_ON,
	STATE_STARVED,
	STATE_OFFLINE,
	STATE_ENDED,
};

/* Reasons why a count may be wrong, as the doubt column shows them. */
enum doubt {
	DOUBT_SHARED = 1 << 0,	  /* multiplexed, and so scaled */
	DOUBT_THROTTLED = 1 << 1, /* PERF_RECORD_THROTTLE */
	DOUBT_MISSED = 1 << 2,	  /* some of the target's tasks are not counted */
	DOUBT_LATE = 1 << 3,	  /* the target ran before the counter was opened */
	DOUBT_GAP = 1 << 4,	  /* the slot had no counter for some time */
};

struct doubts {
	unsigned reasons;
	uint64_t unobserved_ns; /* wall-clock time not counted, where that is known */
};

struct reading {
	/*
	 * A gauge's present value. Otherwise the monotonic total since the counter was opened,
	 * scaled if running_ns < enabled_ns.
	 */
	uint64_t count;
	uint64_t enabled_ns, running_ns; /* only their ratio matters; both 0 means exact */
	enum state state; /* STATE_ON, even when stopped, unless starved or offline */
};

/* The arguments of `open`. A counter must take a reference to anything that it keeps. */
struct counter_spec {
	const struct slot_config *config;
	const struct bank_options *options;
	struct target *target;
	struct target *sampled; /* whose samples come from the events of `target`, or NULL */
	const struct caller *caller;
	unsigned slot;
	bool on_exec;			 /* open with enable_on_exec */
	bool yields;			 /* as in struct counter */
	unsigned max_descriptors;	 /* opening more is EDQUOT */
	const struct task_list *tasks;	 /* of a process target */
	struct descendants *descendants; /* of a process target */
	struct groups *groups;		 /* the bank's kernel groups; outlives the counter */
	struct recorder *recorder;	 /* set if the slot samples; outlives the counter */
};

/* One event on one target. Sources embed this. Only `prepare` may overlap another call. */
struct counter {
	const struct counter_ops *ops;
	unsigned descriptors; /* charged to the user's quota */
	/* Descriptors that are charged once for all the counters with this `shared_with`. */
	unsigned shared_descriptors;
	const void *shared_with;
	bool is_software;   /* needs no PMU counter, so `start` cannot fail */
	bool is_plain;	    /* a start or stop changes nothing but what `force` can */
	bool is_clock;	    /* cpu-clock or task-clock */
	bool yields;	    /* is not pinned, and is starved if the kernel multiplexes it */
	bool awaits_exec;   /* the next start is left to enable_on_exec */
	bool misses_tasks;  /* the attach to a process was incomplete */
	bool misses_cpus;   /* it is not open on a CPU that has come online; `enable` replaces it */
	bool has_run;	    /* a read has seen that the kernel enabled it */
	bool samples_cpus;  /* it is a split counter */
	bool lost_to_pause; /* it lost samples and has paused, since the slot's reload */
	bool started_idle;  /* the target was off its CPUs throughout the start */
	/* If not 0, tasks that have called exec since this time start despite `awaits_exec`. */
	uint64_t onexec_ns;
};

struct counter_ops {
	/* Optional: the slow part of a start, called without the bank's lock. */
	void (*prepare)(struct counter *counter);
	/*
	 * These two are called within a batch of the bank's groups, and may take effect only at its
	 * end. After a failure the counter is stopped. Starting a starved counter retries it.
	 */
	int (*start)(struct counter *counter, struct error *err);
	void (*stop)(struct counter *counter);
	/*
	 * Optional: called after that batch, or after a `prepare` that no start followed. Fails if
	 * the kernel did not schedule the counter, which the caller must then stop.
	 */
	int (*complete)(struct counter *counter, struct error *err);
	/* Optional: drops the samples from outside this interval. */
	void (*keep_samples)(struct counter *counter, uint64_t from_ns, uint64_t until_ns);
	/* `cpu` is one CPU or ALL_CPUS. Returns 1 for a CPU that the counter is not on. */
	int (*read)(struct counter *counter, int cpu, struct reading *reading, struct error *err);
	/*
	 * Optional: for a mark whose `read` has failed. Drops what the counter has yet to see, and
	 * returns its last reading.
	 */
	struct reading (*forget)(struct counter *counter);
	/* Optional: returns the doubts that have arisen since the last call. Call `read` first. */
	struct doubts (*take_doubts)(struct counter *counter);
	/*
	 * Optional: follows CPU hotplug, or a cgroup's creation or removal. `lost_cpu` is as for
	 * bank_follow_cpus. After a shortage of descriptors or memory, the bank calls it again.
	 */
	int (*refresh)(struct counter *counter, int lost_cpu, struct error *err);
	/*
	 * Optional: keeps a running counter from overflowing. Returns the time by which to call it
	 * again, or NEVER.
	 */
	uint64_t (*poll)(struct counter *counter);
	/* If `is_plain`, and in a batch: starts or stops it, whatever has been done to its events
	 * since it was saved. */
	void (*force)(struct counter *counter, bool on);
	/* The counter must be stopped. */
	void (*close)(struct counter *counter);
};

static inline void counter_prepare(struct counter *counter)
{
	if (counter->ops->prepare)
		counter->ops->prepare(counter);
}

static inline int counter_complete(struct counter *counter, struct error *err)
{
	return counter->ops->complete ? counter->ops->complete(counter, err) : 0;
}

/* For a source's `transfer`: all but `ops` and `shared_with`. */
static inline void counter_transfer(struct state_io *io, struct counter *counter)
{
	STATE(io, counter->descriptors, counter->shared_descriptors, counter->is_software,
	      counter->is_clock, counter->yields, counter->awaits_exec);
	STATE(io, counter->misses_tasks, counter->misses_cpus, counter->has_run,
	      counter->started_idle, counter->onexec_ns);
}

struct preset {
	struct text events; /* as `set` on a bank takes them */
	bool shared;	    /* the slots are to be multiplexed */
};

/*
 * Sources embed this. For a device, the bank's lock is held during `configure`, `open`, and a
 * `resolve` of the default event.
 */
struct source {
	const struct source_ops *ops;
};

struct source_ops {
	/* Returns a new reference, or NULL. A NULL name gives the default event. */
	struct event *(*resolve)(struct source *source, const char *name,
				 const struct caller *caller, struct error *err);
	/* For a device, which `resolve` may have to ask: whether `name` spells this event. */
	bool (*spells)(struct source *source, const char *name, const struct event *event);
	/* Visits each event that can be counted here. */
	int (*list)(struct source *source, event_visitor *visit, void *context, struct error *err);
	int (*preset)(struct source *source, const char *name, struct preset *preset,
		      struct error *err);
	/*
	 * Optional: applies new options, before the bank reopens its counters. If the command then
	 * fails, it is called again with the old options.
	 */
	int (*configure)(struct source *source, const struct bank_options *options,
			 struct error *err);
	/* Needed with `configure`: takes the options that an earlier daemon had applied. */
	void (*adopt)(struct source *source, const struct bank_options *options);
	/* Returns a stopped counter at zero, or NULL. */
	struct counter *(*open)(struct source *source, const struct counter_spec *spec,
				struct error *err);
	/*
	 * Saves a counter, or loads one that goes on from where it was, with no effect on the
	 * kernel. Of the spec, `caller`, `tasks` and `descendants` are NULL.
	 */
	void (*transfer)(struct source *source, struct state_io *io,
			 const struct counter_spec *spec, struct counter **counter);
};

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

/* Why a count may not be the true one. */
enum doubt {
	DOUBT_SHARED = 1 << 0,	  /* multiplexed, and so scaled */
	DOUBT_THROTTLED = 1 << 1, /* the kernel stopped it for sampling too fast */
	DOUBT_MISSED = 1 << 2,	  /* some of the target's tasks are not counted */
	DOUBT_LATE = 1 << 3,	  /* the target ran before there was a counter on it */
	DOUBT_GAP = 1 << 4,	  /* there was a time without a counter */
};

struct doubts {
	unsigned reasons;
	uint64_t unobserved_ns; /* wall-clock time, as far as it is known */
};

struct reading {
	/* A gauge's present value. Otherwise the total since the counter was opened, which never
	 * falls, stands still while it is stopped, and is an estimate if running < enabled. */
	uint64_t count;
	uint64_t enabled_ns, running_ns; /* only their ratio matters; both 0 means exact */
	enum state state;		 /* STATE_ON unless something is wrong, even if stopped */
};

/* What to open. The pointers are valid during the call alone, unless you take a reference. */
struct counter_spec {
	const struct slot_config *config;
	const struct bank_options *options;
	struct target *target;
	const struct caller *caller;
	unsigned slot;
	unsigned max_descriptors;	 /* opening more is EDQUOT */
	const struct task_list *tasks;	 /* of a process target */
	struct descendants *descendants; /* likewise, unless they cannot be followed */
	struct groups *groups;		 /* the bank's kernel groups; outlives the counter */
	struct recorder *recorder;	 /* set if the slot samples; outlives the counter */
};

/* Sources embed this. Calls on a counter never overlap, but for `prepare`. */
struct counter {
	const struct counter_ops *ops;
	unsigned descriptors; /* how many it holds, for quotas */
	bool is_plentiful;    /* it needs no scarce resource to run, so it cannot fail to start */
	bool is_clock;	      /* it counts the time for which it runs */
	bool awaits_exec;     /* its next start is left to enable_on_exec */
	bool misses_tasks;    /* of a process target, from its attach on */
	bool started_idle;    /* its target is known not to have run while it was being started */
};

struct counter_ops {
	/* Optional: the slow part of a start. The bank is not locked, so reads may go on. */
	void (*prepare)(struct counter *counter);
	/*
	 * A counter that fails to start stays stopped. Starting a starved one retries it. These two
	 * are called within a batch of the bank's groups, and may take effect only at its end.
	 */
	int (*start)(struct counter *counter, struct error *err);
	void (*stop)(struct counter *counter);
	/*
	 * Optional: follows that batch, or a `prepare` that came to nothing. It fails only for a
	 * counter that did not start after all, which must then be stopped.
	 */
	int (*settle)(struct counter *counter, struct error *err);
	/* Optional: only the samples from between these times are to be kept. */
	void (*keep_samples)(struct counter *counter, uint64_t from_ns, uint64_t until_ns);
	/* `cpu` picks one CPU's share; that returns 1 where the counter has none. */
	int (*read)(struct counter *counter, int cpu, struct reading *reading, struct error *err);
	/* Optional: what has cast doubt on the count since the last call. It follows a read. */
	struct doubts (*take_doubts)(struct counter *counter);
	/*
	 * Optional: CPUs or cgroups have come or gone. `lost_cpu` is one, or as above. After a
	 * shortage it is to be called again.
	 */
	int (*refresh)(struct counter *counter, int lost_cpu, struct error *err);
	/* The counter is stopped. */
	void (*close)(struct counter *counter);
};

static inline void counter_prepare(struct counter *counter)
{
	if (counter->ops->prepare)
		counter->ops->prepare(counter);
}

static inline int counter_settle(struct counter *counter, struct error *err)
{
	return counter->ops->settle ? counter->ops->settle(counter, err) : 0;
}

struct preset {
	struct text events; /* as `set` on a bank takes them */
	bool shared;	    /* there are too few counters to give each its own */
};

/* Sources embed this. A device's bank is locked for `configure`, `open` and a NULL `resolve`. */
struct source {
	const struct source_ops *ops;
};

struct source_ops {
	/* Returns one reference, or NULL. A NULL name asks for the event of a fresh slot. */
	struct event *(*resolve)(struct source *source, const char *name,
				 const struct caller *caller, struct error *err);
	/* Visits each event that can be counted here. */
	int (*list)(struct source *source, event_visitor *visit, void *context, struct error *err);
	int (*preset)(struct source *source, const char *name, struct preset *preset,
		      struct error *err);
	/*
	 * Optional: the options are about to change, and the bank's counters are then opened anew.
	 * If the line fails later, this is called again with the old options.
	 */
	int (*configure)(struct source *source, const struct bank_options *options,
			 struct error *err);
	/* Returns a stopped counter at zero, or NULL. */
	struct counter *(*open)(struct source *source, const struct counter_spec *spec,
				struct error *err);
};

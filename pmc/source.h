#pragma once

/* A source names events and opens counters for them: perf_event for CPUs, or one GPU. */

#include "pmc/config.h"
#include "pmc/target.h"

enum state {
	STATE_OFF,
	STATE_ON,
	STATE_STARVED,
	STATE_OFFLINE,
	STATE_ENDED,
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
	unsigned max_descriptors;      /* opening more is EDQUOT */
	const struct task_list *tasks; /* of a process target */
	struct groups *groups;	       /* the bank's kernel groups; outlives the counter */
	struct recorder *recorder;     /* set if the slot samples; outlives the counter */
};

/* Sources embed this. Every call on a counter is made under its bank's lock. */
struct counter {
	const struct counter_ops *ops;
	unsigned descriptors; /* how many it holds, for quotas */
};

enum {
	ALL_CPUS = -1,
	NO_CPU = -2,
	SAME_CPUS = -3, /* none has gone, and none has come */
};

struct counter_ops {
	/* A counter that fails to start stays stopped. Starting a starved one retries it. */
	int (*start)(struct counter *counter, struct error *err);
	void (*stop)(struct counter *counter);
	/* `cpu` picks one CPU's share; that returns 1 where the counter has none. */
	int (*read)(struct counter *counter, int cpu, struct reading *reading, struct error *err);
	/* Optional: CPUs or cgroups have come or gone. `lost_cpu` is one, or as above. */
	void (*refresh)(struct counter *counter, int lost_cpu);
	/* The counter is stopped. This must be quick. */
	void (*close)(struct counter *counter);
};

/* A row of the `events` file. */
struct event_listing {
	const char *name, *source, *unit, *description;
	bool gauge;
};

typedef void event_visitor(const struct event_listing *event, void *context);

struct preset {
	struct text events; /* as `set` on a bank takes them */
	bool shared;	    /* there are too few counters to give each its own */
};

/* Sources embed this. The bank is locked for `configure`, `open` and a NULL name's `resolve`. */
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

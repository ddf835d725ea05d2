#pragma once

/* A parsed event name: the perf_event_attr for each PMU, with flags, unit and scale. */

#include "pmc/base/cpuset.h"
#include "pmc/base/state.h"

#include <linux/perf_event.h>
#include <stdatomic.h>

enum {
	MAX_EVENT_NAME = 512,
	MAX_PRECISION = 3,
};

enum level {
	LEVEL_USER = 1,
	LEVEL_OS = 2,
	LEVEL_BOTH = LEVEL_USER | LEVEL_OS,
};

enum event_flag {
	EVENT_HARDWARE = 1 << 0,    /* competes for a limited number of counters */
	EVENT_PACKAGE = 1 << 1,	    /* counts for a package or a device, never for a task */
	EVENT_GAUGE = 1 << 2,	    /* reads as a current value, not as a total */
	EVENT_NO_LEVELS = 1 << 3,   /* counts the same at every level */
	EVENT_KERNEL_ONLY = 1 << 4, /* stays at zero under `user` */
	EVENT_USER_ONLY = 1 << 5,   /* stays at zero under `os` */
	EVENT_TRACEPOINT = 1 << 6,  /* takes a filter, and is slow to close */
	EVENT_PROBE = 1 << 7,	    /* a uprobe or a breakpoint */
	EVENT_ROOT_ONLY = 1 << 8,   /* such as a kernel address or a file offset */
	EVENT_NO_SAMPLES = 1 << 9,
	EVENT_NEEDS_LEADER = 1 << 10,	/* opens only in a group under leader_config */
	EVENT_BEST_PRECISION = 1 << 11, /* :P, which takes less precision over a refusal */
	EVENT_IMPRECISE = 1 << 12,	/* asks for precise samples, which a part lacks */
	EVENT_WAIT = 1 << 13,		/* BPF programs count it; see event_wait */
	EVENT_UPROBE = 1 << 14,		/* one of ours, or a tracepoint that is another program's */
};

enum wait_kind {
	WAIT_NONE,
	WAIT_OFF_CPU,
	WAIT_RUNQUEUE,
	WAIT_SYSCALL,
};

/* The event on one PMU, or one tracepoint or probe of several. The parts' counts are summed. */
struct event_part {
	char pmu[64];
	/* Only the type, the configs, IBS's period and the modifiers but the levels are set. */
	struct perf_event_attr attr;
	/* A hybrid core PMU's CPUs, or empty for all. For EVENT_PACKAGE, see event_part_cpus. */
	struct cpuset cpus;
	uint64_t leader_config; /* 0 if this part needs no leader */
	bool per_package;
	bool uses_ibs; /* its samples come from AMD's IBS */
};

/* Immutable once its source has returned it. */
struct event {
	atomic_uint references;
	char name[MAX_EVENT_NAME + 1]; /* resolves to the same event again; has no level suffix */
	char *label;		       /* the value of the last name= term, unquoted, or NULL */
	char unit[32];		       /* of count times scale; empty for plain occurrences */
	double scale;
	unsigned flags;
	unsigned levels;     /* what a suffix such as :u asked for, or 0 */
	const char *filter;  /* a static tracepoint filter that is part of the meaning, or NULL */
	const char *warning; /* a warning for the slot's ctl, static or in `warnings`, or NULL */
	char warnings[400];
	struct event_part *parts;
	size_t part_count;
	void *detail; /* private to the source, and passed to `release` */
	void (*release)(void *detail);
};

static inline enum wait_kind event_wait(const struct event *event)
{
	return event->flags & EVENT_WAIT ? (enum wait_kind)event->parts[0].attr.config1 : WAIT_NONE;
}

/* For the name of an event that is gone. */
bool event_name_is_wait(const char *name);

/* A row of the `events` file. */
struct event_listing {
	const char *name, *source, *unit, *description;
	bool gauge;
};

typedef void event_visitor(const struct event_listing *event, void *context);

/* An event with scale 1, one reference and no parts, or NULL with `err` set. */
struct event *event_create(const char *name, struct error *err);
/* Adds a part, without consulting sysfs. The pointer is valid until the next call. */
struct event_part *event_add_part(struct event *event, const char *pmu, uint32_t type,
				  uint64_t config, struct error *err);
/* Appends to event->warning, unless that already has the text. */
void event_add_warning(struct event *event, const char *warning);
/* Both accept NULL. */
struct event *event_ref(struct event *event);
void event_unref(struct event *event);
/* Whether two events count the same thing, whatever their names. */
bool event_same(const struct event *a, const struct event *b);
/* Loading gives a reference, or NULL. A device's event is not saved so, but resolved again. */
void event_transfer(struct state_io *io, struct event **event);
/* `*part` is one of the event's, or NULL. */
void event_part_transfer(struct state_io *io, const struct event *event,
			 const struct event_part **part);

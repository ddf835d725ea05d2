#pragma once

/* Event names for the perf_event source, as the rest of pmcfs sees them. Any thread may call. */

#include "pmc/source.h"

enum {
	MAX_EVENT_TERMS = 32,
	MAX_TRACEPOINT_MATCHES = 32, /* the kernel takes tens of milliseconds to close each */
	MAX_PROBE_PLACES = 16,	     /* functions of one name */
	/* libelf reads a symbol table whole, and a sparse file can claim any size. */
	MAX_PROBE_TABLE_BYTES = 256 << 20
};

/*
 * Learns what stays the same until the daemon ends. Left to the first name that needs it, that
 * would hold up the others, and could meet a shortage.
 */
int names_start(struct error *err);

/* What the name means, without asking the kernel whether it can count that. */
struct event *names_encode(const char *name, const struct caller *caller, struct error *err);
/*
 * As source_ops.resolve. It also refuses, with EOPNOTSUPP, an event whose PMU this machine lacks,
 * and with EPERM one that is root's alone.
 */
struct event *names_resolve(const char *name, const struct caller *caller, struct error *err);
/* As source_ops.list. */
int names_list(event_visitor *visit, void *context, struct error *err);
/* The length of the first name in a list such as "cpu/event=1,umask=2/,cs". */
size_t names_first_length(const char *list);

/*
 * Where to open a part so that it covers `wanted`: those of them that its PMU serves or, for a
 * package event, one CPU of the PMU's present cpumask for each package that they touch.
 */
int event_part_cpus(const struct event *event, const struct event_part *part,
		    const struct cpuset *wanted, struct cpuset *cpus, struct error *err);

/* Refuses a filter that would read the kernel's memory or addresses, unless the caller may. */
int filter_check(const struct event *event, const char *filter, const struct caller *caller,
		 struct error *err);

struct pmu_listing {
	const char *name;
	unsigned counters; /* general and fixed together; 0 if unlimited or unknown */
};

typedef void pmu_visitor(const struct pmu_listing *pmu, void *context);
int pmus_list(pmu_visitor *visit, void *context, struct error *err);
bool pmus_have_hardware(void);

/* Frees what has been cached, and removes the probes that this process made. */
void names_finish(void);

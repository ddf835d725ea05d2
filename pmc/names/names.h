#pragma once

/* Resolves and lists event names for the perf_event source. Thread-safe. */

#include "pmc/source.h"

enum {
	/* Tracepoints that one wildcard may match. Closing each takes the kernel about 50 ms. */
	MAX_TRACEPOINT_MATCHES = 32,
};

/* Finds the core PMUs and initialises libpfm4. Call it once, before any other thread starts. */
int names_start(struct error *err);

/* Parses a name, without checking that this machine or this caller can count the event. */
struct event *names_encode(const char *name, const struct caller *caller, struct error *err);
/* As source_ops.resolve. An absent PMU gives EOPNOTSUPP, and EVENT_ROOT_ONLY may give EPERM. */
struct event *names_resolve(const char *name, const struct caller *caller, struct error *err);
/* As names_resolve for root, without suggestions. For names that the daemon itself supplies. */
struct event *names_lookup(const char *name, struct error *err);
/* As source_ops.list. */
int names_list(event_visitor *visit, void *context, struct error *err);
/* The length of the first name in a list such as "cpu/event=1,umask=2/,cs". */
size_t names_first_length(const char *list);

/* Frees what has been cached, and removes the probes that this process made. */
void names_finish(void);

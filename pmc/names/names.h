#pragma once

/* Event names for the perf_event source, as the rest of pmcfs sees them. Any thread may call. */

#include "pmc/source.h"

enum {
	MAX_TRACEPOINT_MATCHES = 32, /* the kernel takes tens of milliseconds to close each */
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

/* Frees what has been cached, and removes the probes that this process made. */
void names_finish(void);

#pragma once

/* Finds out what the kernel can count, by opening events and closing them again. */

#include "pmc/event/event.h"

/*
 * Fails with EOPNOTSUPP unless every part opens whose PMU has a CPU online. Tracepoints, slow to
 * close, are not tried.
 */
int trial_open(const struct event *event, struct error *err);
/* The same, but succeeds without trying under a sysroot, which describes another machine. */
int trial_open_if_real(const struct event *event, struct error *err);
/* Returns 1 if the kernel refuses to sample a thread with `attr`, and 0 if it accepts. */
int trial_refuses_samples(const struct perf_event_attr *attr, struct error *err);
/* Opens the parts as one group, leaving out those that do not fit. Returns how many did. */
int trial_group(const struct event_part *const *parts, size_t count, struct error *err);
/* Returns 1 if the NMI watchdog holds a counter, and else 0. Fails only on a shortage. */
int watchdog_is_on(struct error *err);
/*
 * Returns 1 if the events can be on each core PMU at once, beside the NMI watchdog, and else 0.
 * Events of other PMUs are ignored, and so are top-down events, which have a counter of their own.
 */
int trial_fits(struct event *const *events, size_t count, struct error *err);
/* Whether an event that needs a general counter gets one on this CPU now. Evicts no pinned event.
 */
bool trial_has_free_counter(int cpu);
/*
 * Returns 0 if the events, as a group on this thread, find too few counters free now. A CPU's
 * events always go before a task's, and do not take turns with them.
 */
int trial_runs(struct event *const *events, size_t count, struct error *err);
/*
 * The x86 driver allocates buffers for every CPU when its first event opens. This holds an event
 * open, so that a series of trials pays for that once. Returns a descriptor to close, or -1.
 */
int trial_hold_driver(void);

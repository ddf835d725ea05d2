#pragma once

/* Only the kernel knows what it can count, so these open events and close them again. */

#include "pmc/event/event.h"

/* Fails with EOPNOTSUPP unless every part opens. Tracepoints are taken on trust. */
int trial_open(const struct event *event, struct error *err);
/* The same, but it trusts a sysroot, which describes some other kernel than the one at hand. */
int trial_open_if_real(const struct event *event, struct error *err);
/* Opens the parts as one group, leaving out those that do not fit. Returns how many did. */
int trial_group(const struct event_part *const *parts, size_t count, struct error *err);
/*
 * Some drivers allocate for every CPU when their first event opens. This holds one open, for a
 * run of trials. Returns a descriptor to close, or -1.
 */
int trial_hold_driver(void);

#pragma once

/* Chooses the CPUs on which to open a part of an event. */

#include "pmc/event/event.h"

/*
 * Gives the CPUs of `wanted` that the part's PMU serves or, for EVENT_PACKAGE, the CPUs of the
 * PMU's cpumask whose packages overlap `wanted`.
 */
int event_part_cpus(const struct event *event, const struct event_part *part,
		    const struct cpuset *wanted, struct cpuset *cpus, struct error *err);
/*
 * Returns 0 for a part on a hybrid CPU's core PMU that has no CPU online, and else 1. x86 refuses
 * to open such a part with ENOMEM, even for a fork that would inherit it.
 */
int event_part_is_online(const struct event_part *part, struct error *err);

#pragma once

/* Chooses the CPUs on which to open a part of an event. */

#include "pmc/event/event.h"

/*
 * Gives the CPUs of `wanted` that the part's PMU serves or, for EVENT_PACKAGE, the CPUs of the
 * PMU's cpumask whose packages overlap `wanted`.
 */
int event_part_cpus(const struct event *event, const struct event_part *part,
		    const struct cpuset *wanted, struct cpuset *cpus, struct error *err);

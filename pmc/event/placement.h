#pragma once

#include "pmc/event/event.h"

/*
 * Where to open a part so that it covers `wanted`: those of them that its PMU serves or, for a
 * package event, one CPU of the PMU's present cpumask for each package that they touch.
 */
int event_part_cpus(const struct event *event, const struct event_part *part,
		    const struct cpuset *wanted, struct cpuset *cpus, struct error *err);

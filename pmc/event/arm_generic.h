#pragma once

/*
 * Before Linux 6.6, Arm's driver lacks PERF_PMU_CAP_EXTENDED_HW_TYPE, so a generic event cannot
 * name one PMU of a big.LITTLE CPU.
 */

#include "pmc/event/event.h"

/*
 * On such a kernel, encodes the part as the event that the driver would choose, and returns 1.
 * Returns 0 on any other, or if the PMU has no such event.
 */
int arm_generic_encode(struct event_part *part, uint32_t type, uint64_t config, struct error *err);

#pragma once

/* The PMUs that sysfs describes. */

#include "pmc/event/names.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

enum {
	MAX_PMU_NAME = sizeof(((struct event_part *)0)->pmu) - 1,
	MAX_CORE_PMUS = 8
};

/* The PMUs of the CPUs themselves: none, one, or one for each core type. */
struct core_pmus {
	char names[MAX_CORE_PMUS][MAX_PMU_NAME + 1];
	size_t count;
};

/* Tells a sysfs file that is not there from one that could not be read, by errno. */
bool sysfs_was_absent(void);

/* Stops at the first result other than 0, and returns it. */
int pmus_for_each(int (*visit)(const char *pmu, void *context, struct error *err), void *context,
		  struct error *err);
int pmus_find_cores(struct core_pmus *cores, struct error *err);
bool core_pmus_include(const struct core_pmus *cores, const char *pmu);
/* The length of "uncore_imc" in "uncore_imc_3". */
size_t pmu_kind_length(const char *pmu);
/* Returns 1, or 0 if the PMU has no such file. */
int pmu_read_cpus(const char *pmu, const char *file, struct cpuset *cpus, struct error *err);

/* NULL if the event has no part on that PMU. */
const struct event_part *pmu_find_part(const struct event *event, const char *pmu);
/* Adds a part with the PMU's type, and gives the event that PMU's flags. NULL on failure. */
struct event_part *pmu_add_part(struct event *event, const char *pmu, struct error *err);
/* Adds a part on each core PMU for a generic, cache or raw event. */
int pmus_add_core_parts(struct event *event, uint32_t type, uint64_t config, struct error *err);
/* Adds a part for a PMU that is part of the kernel, and so has a fixed type. */
struct event_part *pmu_add_fixed_part(struct event *event, const char *pmu, uint32_t type,
				      uint64_t config, struct error *err);

int pmus_fail_no_hardware(const char *name, struct error *err);
void pmus_finish(void);

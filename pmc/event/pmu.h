#pragma once

/* The PMUs that sysfs describes. */

#include "pmc/base/sysfs.h"
#include "pmc/event/event.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

enum {
	MAX_PMU_NAME = sizeof(((struct event_part *)0)->pmu) - 1
};

/* These read under PMU_DIRECTORY. They return 1, or 0 and change nothing if the file is absent. */
int pmu_read(char *text, size_t size, struct error *err, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
int pmu_read_number(const char *pmu, const char *file, uint64_t *number, struct error *err);
int pmu_read_cpus(const char *pmu, const char *file, struct cpuset *cpus, struct error *err);

/* Stops at the first result other than 0, and returns it. */
int pmus_for_each(entry_visitor *visit, void *context, struct error *err);
bool pmus_have_hardware(void);
/* The number of core PMUs: none, one, or one for each core type of a hybrid CPU. */
int pmus_count_cores(struct error *err);
/* `core` is below what pmus_count_cores has returned. */
const char *pmu_core_name(size_t core);
/* Returns 1 for a core PMU, and 0 for any other. */
int pmu_is_core(const char *pmu, struct error *err);
/* The length of "uncore_imc" in "uncore_imc_3". */
size_t pmu_kind_length(const char *pmu);
/* What names all PMUs like this one: uncore_imc, or hisi_sccl*_ddrc* for hisi_sccl1_ddrc0. */
void pmu_kind(const char *pmu, char kind[MAX_PMU_NAME + 1]);
bool pmus_are_of_a_kind(const char *a, const char *b);

/* NULL if the event has no part on that PMU. */
const struct event_part *pmu_find_part(const struct event *event, const char *pmu);
/* Adds a part with the PMU's type, and gives the event that PMU's flags. NULL on failure. */
struct event_part *pmu_add_part(struct event *event, const char *pmu, struct error *err);
/* Adds a part on each core PMU for a generic, cache or raw event. */
int pmus_add_core_parts(struct event *event, uint32_t type, uint64_t config, struct error *err);
/* Sets the unit of the last part. Fails if earlier parts differ, since parts are summed. */
int pmu_set_unit(struct event *event, double scale, const char *unit, bool gauge,
		 struct error *err);

int pmus_fail_no_hardware(const char *name, struct error *err);
void pmus_finish(void);

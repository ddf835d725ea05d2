#pragma once

/* perf's names for CPU models: GenuineIntel-6-55-4 on x86, and the MIDR in hex on arm64. */

#include "pmc/base/error.h"

enum {
	MAX_CPUID = 127
};

/* The id of a core PMU's CPUs, or of CPU 0 for NULL. It is empty on other architectures. */
int cpuid_read(const char *pmu, char id[MAX_CPUID + 1], struct error *err);
bool cpuid_is_arm(const char *id);
/* Returns 1 if the first column of a row of mapfile.csv covers the id. */
int cpuid_matches(const char *pattern, const char *id, struct error *err);
/* Returns 1 if an extended regular expression matches all of the string. */
int pattern_matches(const char *pattern, const char *string, struct error *err);

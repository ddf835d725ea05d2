#pragma once

/* perf's names for CPU models: GenuineIntel-6-55-4 on x86, and the MIDR in hex on arm64. */

#include "pmc/base/error.h"

#include <stdint.h>

enum {
	MAX_CPUID = 127,
	CPUINFO_VALUE_SIZE = 64,
};

/* The first CPU's lines in /proc/cpuinfo. Strings that the architecture lacks are empty. */
struct cpuinfo {
	char vendor[CPUINFO_VALUE_SIZE], name[CPUINFO_VALUE_SIZE];
	bool has_model;
	uint64_t family, model, stepping;
};

int cpuinfo_read(struct cpuinfo *cpu, struct error *err);

/* The id of a core PMU's CPUs, or of CPU 0 for NULL. It is empty on other architectures. */
int cpuid_read(const char *pmu, char id[MAX_CPUID + 1], struct error *err);
bool cpuid_is_arm(const char *id);
/* Returns 1 if the first column of a row of mapfile.csv covers the id. */
int cpuid_matches(const char *pattern, const char *id, struct error *err);
/* Returns 1 if an extended regular expression matches all of the string. */
int pattern_matches(const char *pattern, const char *string, struct error *err);

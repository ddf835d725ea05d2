#pragma once

/* Sets of CPUs. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

enum {
	MAX_CPUS = 4096
};

/* Special values of a CPU number. */
enum {
	ALL_CPUS = -1,
	NO_CPU = -2,
	SAME_CPUS = -3, /* the set of CPUs has not changed */
};

struct cpuset {
	uint64_t words[MAX_CPUS / 64];
};

#define cpuset_for_each(cpu, set)                                                                  \
	for (int cpu = cpuset_next(set, 0); (cpu) >= 0; (cpu) = cpuset_next(set, (cpu) + 1))

void cpuset_add(struct cpuset *set, int cpu);
bool cpuset_has(const struct cpuset *set, int cpu);
/* The lowest member that is at least `cpu`, or -1. */
int cpuset_next(const struct cpuset *set, int cpu);
unsigned cpuset_count(const struct cpuset *set);

/* Lists are written as the kernel writes them: "0-3,8". */
int cpuset_parse(struct cpuset *set, const char *list, struct error *err);
void cpuset_print(const struct cpuset *set, struct text *out);

/* If the sysroot has no CPU lists, these read the real machine's. */
int cpuset_present(struct cpuset *set, struct error *err);
int cpuset_online(struct cpuset *set, struct error *err);

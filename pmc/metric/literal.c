#include "pmc/metric/literal.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/event/pmu.h"
#include "pmc/tables/tables.h"

#include <pthread.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <x86intrin.h>
#endif

#define SIBLINGS "thread_siblings_list"

enum {
	CALIBRATION_US = 20000,
	CALIBRATION_TRIES = 16,
};

struct literal {
	const char *name;
	int (*get)(const struct literal *literal, const struct target *target, double *value,
		   struct error *err);
	const char *domain; /* a list of CPUs in each CPU's topology directory */
};

/* A CPU without the file is a domain by itself. */
static int read_domain(int cpu, const char *file, struct cpuset *domain, struct error *err)
{
	char list[MAX_CPUS * 3];

	*domain = (struct cpuset){ 0 };
	if (sysfs_read(list, sizeof(list), "/sys/devices/system/cpu/cpu%d/topology/%s", cpu,
		       file) == 0)
		return cpuset_parse(domain, list, err);
	cpuset_add(domain, cpu);
	return sysfs_was_absent() ? 0 : fail_errno(err, "cannot read the topology of CPU %d", cpu);
}

/* Counts the domains that `cpus` overlap, and puts all their CPUs in `covered`. */
static int cover(const struct cpuset *cpus, const char *file, struct cpuset *covered,
		 struct error *err)
{
	struct cpuset domain;
	int count = 0;

	*covered = (struct cpuset){ 0 };
	cpuset_for_each(cpu, cpus) {
		if (cpuset_has(covered, cpu))
			continue;
		if (read_domain(cpu, file, &domain, err) < 0)
			return -1;
		cpuset_for_each(member, &domain)
			cpuset_add(covered, member);
		count++;
	}
	return count;
}

static int count_domains(const struct literal *literal, const struct target *target, double *value,
			 struct error *err)
{
	struct cpuset online, covered;

	(void)target;
	if (cpuset_online(&online, err) < 0)
		return -1;
	*value = literal->domain ? cover(&online, literal->domain, &covered, err)
				 : (int)cpuset_count(&online);
	return *value < 0 ? -1 : 0;
}

static int count_present(const struct literal *literal, const struct target *target, double *value,
			 struct error *err)
{
	struct cpuset present;

	(void)literal;
	(void)target;
	if (cpuset_present(&present, err) < 0)
		return -1;
	*value = cpuset_count(&present);
	return 0;
}

static int is_smt_on(const struct literal *literal, const struct target *target, double *value,
		     struct error *err)
{
	struct cpuset online, covered;

	(void)target;
	const int cores = cpuset_online(&online, err) < 0
				  ? -1
				  : cover(&online, literal->domain, &covered, err);
	*value = cores >= 0 && (unsigned)cores < cpuset_count(&online);
	return cores < 0 ? -1 : 0;
}

/* perf takes a cgroup for core-wide, but a sibling thread may be running another cgroup's task. */
static int is_core_wide(const struct literal *literal, const struct target *target, double *value,
			struct error *err)
{
	struct cpuset covered;

	*value = !target;
	if (target && target->kind == TARGET_CGROUP) {
		if (is_smt_on(literal, target, value, err) < 0)
			return -1;
		*value = *value == 0;
	} else if (target && target->kind == TARGET_CPUS) {
		if (cover(&target->cpus, literal->domain, &covered, err) < 0)
			return -1;
		*value = cpuset_count(&covered) == cpuset_count(&target->cpus);
	}
	return 0;
}

static int has_pmem(const struct literal *literal, const struct target *target, double *value,
		    struct error *err)
{
	(void)literal;
	(void)target;
	(void)err;
	*value = sysfs_has("/sys/firmware/acpi/tables", "NFIT");
	return 0;
}

static int read_slots(void *slots, const char *pmu, struct error *err)
{
	char text[32];
	const int found = pmu_read(text, sizeof(text), err, "%s/caps/slots", pmu);

	if (found > 0)
		*(double *)slots = strtod(text, NULL);
	return found;
}

/* Arm's driver says how many operations a cycle can take. AMD's does not. */
static int count_slots(const struct literal *literal, const struct target *target, double *value,
		       struct error *err)
{
	(void)target;
	*value = tables_cpuid_matches("AuthenticAMD-25-[[:xdigit:]]+")	 ? 6
		 : tables_cpuid_matches("AuthenticAMD-26-[[:xdigit:]]+") ? 8
									 : 0;
	if (*value == 0 && pmus_for_each(read_slots, value, err) < 0)
		return -1;
	return *value > 0 ? 0
			  : fail(err, EOPNOTSUPP, "this CPU does not tell its %s", literal->name);
}

static double tsc_hz;

#if defined(__x86_64__)
/* Keeps the closest of several pairs of readings, since an interrupt may come between them. */
static void read_clocks(uint64_t *tsc, uint64_t *ns)
{
	uint64_t closest = UINT64_MAX;

	for (int i = 0; i < CALIBRATION_TRIES; i++) {
		const uint64_t before = __rdtsc();
		const uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC_RAW);
		const uint64_t width = __rdtsc() - before;

		if (width < closest) {
			closest = width;
			*tsc = before + width / 2;
			*ns = now_ns;
		}
	}
}
#endif

/* CPUID leaf 0x15 is empty on AMD, on Skylake servers and in most guests, so measure it. */
static void calibrate_tsc(void)
{
#if defined(__x86_64__)
	uint64_t tsc[2] = { 0 }, ns[2] = { 0 };

	read_clocks(&tsc[0], &ns[0]);
	usleep(CALIBRATION_US);
	read_clocks(&tsc[1], &ns[1]);
	tsc_hz = (double)(tsc[1] - tsc[0]) / (double)(ns[1] - ns[0]) * (double)NS_PER_S;
#endif
}

static int get_tsc_hz(const struct literal *literal, const struct target *target, double *value,
		      struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	(void)target;
	pthread_once(&once, calibrate_tsc);
	*value = tsc_hz;
	return tsc_hz > 0 ? 0 : fail(err, EOPNOTSUPP, "%s needs an x86-64 CPU", literal->name);
}

static const struct literal literals[] = {
	{ "#SMT_on", is_smt_on, SIBLINGS },
	{ "#core_wide", is_core_wide, SIBLINGS },
	{ "#num_cpus", count_present, NULL },
	{ "#num_cpus_online", count_domains, NULL },
	{ "#num_cores", count_domains, SIBLINGS },
	{ "#num_dies", count_domains, "die_cpus_list" },
	{ "#num_packages", count_domains, "core_siblings_list" },
	{ "#SYSTEM_TSC_FREQ", get_tsc_hz, NULL },
	{ "#slots", count_slots, NULL },
	{ "#has_pmem", has_pmem, NULL },
};

int literal_value(const char *name, const struct target *target, double *value, struct error *err)
{
	/* Only x86 has dies. Elsewhere a package is one. */
	if (strcasecmp(name, "#num_dies") == 0 &&
	    !sysfs_has("/sys/devices/system/cpu/cpu0/topology", "die_cpus_list"))
		name = "#num_packages";
	for (size_t i = 0; i < ARRAY_LEN(literals); i++)
		if (strcasecmp(literals[i].name, name) == 0)
			return literals[i].get(&literals[i], target, value, err);
	return fail(err, EINVAL, "unknown literal %.60s; pmcfs-formulas(7) lists them", name);
}

bool literal_counts_cpus(const char *name)
{
	return strncasecmp(name, "#num_", strlen("#num_")) == 0;
}

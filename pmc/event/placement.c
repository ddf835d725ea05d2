#include "pmc/event/placement.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/pmu.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"

/* The topology domains below a package that a CPU in a cpumask can represent, widest first. */
static const char *const domain_files[] = {
	"topology/die_cpus_list",
	"cache/index3/shared_cpu_list",
	"topology/cluster_cpus_list",
	"topology/thread_siblings_list",
};

static unsigned count_common(const struct cpuset *a, const struct cpuset *b)
{
	unsigned count = 0;

	cpuset_for_each(cpu, a)
		count += cpuset_has(b, cpu);
	return count;
}

/* A CPU with no physical_package_id, such as an offline one, gets package -1. */
static int read_packages(const struct cpuset *cpus, int packages[MAX_CPUS], struct error *err)
{
	cpuset_for_each(cpu, cpus) {
		uint64_t id;

		packages[cpu] = -1;
		if (sysfs_read_number(&id, CPU_DIRECTORY "/cpu%d/topology/physical_package_id",
				      cpu) == 0)
			packages[cpu] = (int)id;
		else if (!sysfs_was_absent() && errno != EINVAL)
			return fail_errno(err, "cannot read the package of CPU %d", cpu);
	}
	return 0;
}

static unsigned count_in_package(const struct cpuset *cpus, const int packages[MAX_CPUS],
				 int package)
{
	unsigned count = 0;

	cpuset_for_each(cpu, cpus)
		count += packages[cpu] == package;
	return count;
}

/*
 * A cpumask with several CPUs in a package has one for each die, cache or core. Finds the widest
 * domain in which `cpu` is the mask's only CPU, and returns whether that domain overlaps `wanted`.
 */
static int domain_is_wanted(int cpu, const struct cpuset *mask, const struct cpuset *wanted,
			    struct error *err)
{
	char list[MAX_CPUS * 3];
	struct cpuset domain;

	for (size_t i = 0; i < ARRAY_LEN(domain_files); i++) {
		if (sysfs_read(list, sizeof(list), CPU_DIRECTORY "/cpu%d/%s", cpu,
			       domain_files[i]) < 0) {
			if (sysfs_was_absent())
				continue;
			return fail_errno(err, "cannot read the topology of CPU %d", cpu);
		}
		if (cpuset_parse(&domain, list, err) < 0)
			return -1;
		if (count_common(&domain, mask) == 1)
			return count_common(&domain, wanted) > 0;
	}
	return cpuset_has(wanted, cpu);
}

static int choose_from_mask(const struct cpuset *mask, const struct cpuset *wanted,
			    bool per_package, struct cpuset *cpus, struct error *err)
{
	int packages[MAX_CPUS];

	if (!per_package && count_common(mask, wanted) == cpuset_count(mask)) {
		*cpus = *mask;
		return 0;
	}
	if (read_packages(mask, packages, err) < 0 || read_packages(wanted, packages, err) < 0)
		return -1;
	cpuset_for_each(cpu, mask) {
		int chosen = count_in_package(wanted, packages, packages[cpu]) > 0;

		if (chosen && per_package)
			chosen = count_in_package(cpus, packages, packages[cpu]) == 0;
		else if (chosen && count_in_package(mask, packages, packages[cpu]) > 1)
			chosen = domain_is_wanted(cpu, mask, wanted, err);
		if (chosen < 0)
			return -1;
		if (chosen)
			cpuset_add(cpus, cpu);
	}
	return 0;
}

/* cpumask and cpus are read each time, because CPU hotplug changes them. */
int event_part_cpus(const struct event *event, const struct event_part *part,
		    const struct cpuset *wanted, struct cpuset *cpus, struct error *err)
{
	struct cpuset served = *wanted, chosen = { 0 };

	if (event->flags & EVENT_PACKAGE) {
		if (pmu_read_cpus(part->pmu, "cpumask", &served, err) < 0 ||
		    choose_from_mask(&served, wanted, part->per_package, &chosen, err) < 0)
			return -1;
	} else {
		const int cores = event->flags & EVENT_HARDWARE ? pmus_count_cores(err) : 0;

		if (cores < 0 || (cores > 1 && pmu_read_cpus(part->pmu, "cpus", &served, err) < 0))
			return -1;
		cpuset_for_each(cpu, wanted)
			if (cpuset_has(&served, cpu))
				cpuset_add(&chosen, cpu);
	}
	*cpus = chosen;
	return 0;
}

int event_part_is_online(const struct event_part *part, struct error *err)
{
	struct cpuset cpus;
	const int cores = pmus_count_cores(err);
	const int found = cores > 1 ? pmu_read_cpus(part->pmu, "cpus", &cpus, err) : 0;

	return cores < 0 || found < 0 ? -1 : !found || cpuset_count(&cpus) > 0;
}

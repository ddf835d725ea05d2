#include "pmc/event/pmu.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define FREE_RUNNING (EVENT_NO_LEVELS | EVENT_NO_SAMPLES)
#define TRACER "writes a trace and counts nothing; use perf record"

/* For PMUs other than the cores'. The first row that matches applies. */
static const struct pmu_kind {
	const char *pattern;
	unsigned flags;
	const char *refusal;
} kinds[] = {
	{ "software", 0, NULL },
	/* Their configs are addresses and numbers that would get round the rules for names. */
	{ "tracepoint", 0, "is reached by name, as in sched:sched_switch" },
	{ "breakpoint", 0, "is reached by name, as in mem:0x1000:w" },
	{ "uprobe", 0, "is reached by name, as in uprobe:FILE:SYMBOL" },
	{ "kprobe", 0, "is reached by name, as in kprobe:SYMBOL" },
	{ "intel_pt", 0, TRACER },
	{ "intel_bts", 0, TRACER },
	{ "cs_etm", 0, TRACER },
	{ "arm_spe*", 0, TRACER },
	{ "msr", FREE_RUNNING, NULL },
	{ "power*", FREE_RUNNING, NULL },
	{ "cstate_*", FREE_RUNNING, NULL },
	{ "*_free_running*", FREE_RUNNING, NULL },
	{ "i915*", FREE_RUNNING, NULL },
	{ "xe_*", FREE_RUNNING, NULL },
	{ "ibs_*", EVENT_HARDWARE | EVENT_NO_LEVELS, NULL },
	{ "*", EVENT_HARDWARE | FREE_RUNNING, NULL },
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct core_pmus known_cores;
static bool cores_are_known;

bool sysfs_was_absent(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == EISDIR;
}

int pmus_for_each(int (*visit)(const char *pmu, void *context, struct error *err), void *context,
		  struct error *err)
{
	struct dirent **entries;
	const int count = sysfs_list(&entries, PMU_DIRECTORY);
	int result = 0;

	if (count < 0)
		return sysfs_was_absent() ? 0 : fail_errno(err, "cannot list " PMU_DIRECTORY);
	for (int i = 0; i < count && result == 0; i++)
		if (strlen(entries[i]->d_name) <= MAX_PMU_NAME)
			result = visit(entries[i]->d_name, context, err);
	sysfs_list_free(entries, count);
	return result;
}

int pmu_read_cpus(const char *pmu, const char *file, struct cpuset *cpus, struct error *err)
{
	char list[MAX_CPUS * 3];

	if (sysfs_read(list, sizeof(list), PMU_DIRECTORY "/%s/%s", pmu, file) < 0)
		return sysfs_was_absent() ? 0 : fail_errno(err, "cannot read %s of %s", file, pmu);
	return cpuset_parse(cpus, list, err) < 0 ? -1 : 1;
}

static int note_core(const char *pmu, void *context, struct error *err)
{
	struct core_pmus *cores = context;
	struct cpuset cpus;
	const int is_core = strcmp(pmu, "cpu") == 0 ? 1 : pmu_read_cpus(pmu, "cpus", &cpus, err);

	if (is_core > 0 && cores->count < MAX_CORE_PMUS)
		snprintf(cores->names[cores->count++], sizeof(cores->names[0]), "%s", pmu);
	return is_core < 0 ? -1 : 0;
}

int pmus_find_cores(struct core_pmus *cores, struct error *err)
{
	pthread_mutex_lock(&lock);
	if (!cores_are_known) {
		known_cores.count = 0;
		cores_are_known = pmus_for_each(note_core, &known_cores, err) == 0;
	}
	const int result = cores_are_known ? 0 : -1;
	*cores = known_cores;
	pthread_mutex_unlock(&lock);
	return result;
}

bool core_pmus_include(const struct core_pmus *cores, const char *pmu)
{
	for (size_t i = 0; i < cores->count; i++)
		if (strcmp(cores->names[i], pmu) == 0)
			return true;
	return false;
}

bool pmus_have_hardware(void)
{
	struct core_pmus cores;
	struct error ignored;

	return pmus_find_cores(&cores, &ignored) == 0 && cores.count > 0;
}

int pmus_fail_no_hardware(const char *name, struct error *err)
{
	return fail(err, EOPNOTSUPP,
		    "%.100s needs a hardware PMU, and this machine has none; enable the virtual "
		    "machine's PMU, or choose from ctrdesc, such as cpu-clock",
		    name);
}

/* The number is decimal, or an address in hex, which a short word such as "df" is not. */
size_t pmu_kind_length(const char *pmu)
{
	const char *number = strrchr(pmu, '_');
	size_t length = strlen(pmu);

	if (number && !number[1 + strspn(number + 1, "0123456789abcdef")] &&
	    (isdigit((unsigned char)number[1]) || strlen(number) > 4))
		return (size_t)(number - pmu);
	while (length > 0 && isdigit((unsigned char)pmu[length - 1]))
		length--;
	return length;
}

const struct event_part *pmu_find_part(const struct event *event, const char *pmu)
{
	for (size_t i = 0; i < event->part_count; i++)
		if (strcmp(event->parts[i].pmu, pmu) == 0)
			return &event->parts[i];
	return NULL;
}

struct event_part *pmu_add_fixed_part(struct event *event, const char *pmu, uint32_t type,
				      uint64_t config, struct error *err)
{
	struct event_part *part = event_add_part(event, err);

	if (part) {
		snprintf(part->pmu, sizeof(part->pmu), "%s", pmu);
		part->attr.type = type;
		part->attr.config = config;
	}
	return part;
}

static int describe_other(struct event *event, const char *pmu, struct error *err)
{
	const struct pmu_kind *kind = kinds;
	struct cpuset mask;

	while (kind < kinds + ARRAY_LEN(kinds) - 1 && fnmatch(kind->pattern, pmu, 0) != 0)
		kind++;
	if (kind->refusal)
		return fail(err, EOPNOTSUPP, "the %s PMU %s", pmu, kind->refusal);
	const int has_mask = pmu_read_cpus(pmu, "cpumask", &mask, err);
	event->flags |= kind->flags | (has_mask > 0 ? EVENT_PACKAGE : 0);
	return has_mask;
}

static int describe(struct event *event, struct event_part *part, struct error *err)
{
	struct core_pmus cores;
	uint64_t type;

	if (pmus_find_cores(&cores, err) < 0)
		return -1;
	if (sysfs_read_number(&type, PMU_DIRECTORY "/%s/type", part->pmu) < 0)
		return sysfs_was_absent()
			       ? fail(err, EOPNOTSUPP, "sysfs gives the %s PMU no type", part->pmu)
			       : fail_errno(err, "cannot read the type of %s", part->pmu);
	part->attr.type = (uint32_t)type;
	if (!core_pmus_include(&cores, part->pmu))
		return describe_other(event, part->pmu, err);
	event->flags |= EVENT_HARDWARE;
	return cores.count > 1 ? pmu_read_cpus(part->pmu, "cpus", &part->cpus, err) : 0;
}

struct event_part *pmu_add_part(struct event *event, const char *pmu, struct error *err)
{
	struct event_part *part = pmu_add_fixed_part(event, pmu, 0, 0, err);

	return part && describe(event, part, err) >= 0 ? part : NULL;
}

int pmus_add_core_parts(struct event *event, uint32_t type, uint64_t config, struct error *err)
{
	struct core_pmus cores;

	if (pmus_find_cores(&cores, err) < 0)
		return -1;
	event->flags |= EVENT_HARDWARE;
	if (cores.count == 0)
		return pmu_add_fixed_part(event, "cpu", type, config, err) ? 0 : -1;
	if (cores.count == 1 && type != PERF_TYPE_RAW)
		return pmu_add_fixed_part(event, cores.names[0], type, config, err) ? 0 : -1;
	for (size_t i = 0; i < cores.count; i++) {
		struct event_part *part = pmu_add_part(event, cores.names[i], err);

		if (!part)
			return -1;
		part->attr.config = config;
		if (type != PERF_TYPE_RAW) {
			part->attr.config |= (uint64_t)part->attr.type << PERF_PMU_TYPE_SHIFT;
			part->attr.type = type;
		}
	}
	return 0;
}

void pmus_finish(void)
{
	pthread_mutex_lock(&lock);
	cores_are_known = false;
	pthread_mutex_unlock(&lock);
}

#include "pmc/event/pmu.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"
#include "pmc/event/arm_generic.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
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
	/* A raw config for these would bypass the permission checks on names. */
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

/* The lock covers discovery. After that the cores do not change, and are read without it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char (*cores)[MAX_PMU_NAME + 1];
static size_t core_count;
static bool cores_are_known;

int pmu_read(char *text, size_t size, struct error *err, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	if (sysfs_read(text, size, PMU_DIRECTORY "/%s", path) == 0)
		return 1;
	return sysfs_was_absent() ? 0 : fail_errno(err, "cannot read " PMU_DIRECTORY "/%s", path);
}

int pmu_read_number(const char *pmu, const char *file, uint64_t *number, struct error *err)
{
	if (sysfs_read_number(number, PMU_DIRECTORY "/%s/%s", pmu, file) == 0)
		return 1;
	return sysfs_was_absent() ? 0 : fail_errno(err, "cannot read the %s of %s", file, pmu);
}

int pmu_read_cpus(const char *pmu, const char *file, struct cpuset *cpus, struct error *err)
{
	char list[MAX_CPUS * 3];
	const int found = pmu_read(list, sizeof(list), err, "%s/%s", pmu, file);

	return found > 0 && cpuset_parse(cpus, list, err) < 0 ? -1 : found;
}

struct pmu_walk {
	entry_visitor *visit;
	void *context;
};

static int visit_if_name_fits(void *context, const char *pmu, struct error *err)
{
	const struct pmu_walk *walk = context;

	return strlen(pmu) <= MAX_PMU_NAME ? walk->visit(walk->context, pmu, err) : 0;
}

int pmus_for_each(entry_visitor *visit, void *context, struct error *err)
{
	struct pmu_walk walk = { visit, context };
	struct dirent **entries;
	const int count = sysfs_list(&entries, PMU_DIRECTORY);

	if (count < 0 && !sysfs_was_absent())
		return fail_errno(err, "cannot list " PMU_DIRECTORY);
	return entries_visit(entries, count, visit_if_name_fits, &walk, err);
}

static int add_if_core(void *context, const char *pmu, struct error *err)
{
	struct cpuset cpus;
	const int is_core = strcmp(pmu, "cpu") == 0 ? 1 : pmu_read_cpus(pmu, "cpus", &cpus, err);

	(void)context;
	if (is_core <= 0)
		return is_core;
	if (!ARRAY_GROW(cores, core_count))
		return fail_memory(err);
	snprintf(cores[core_count++], sizeof(*cores), "%s", pmu);
	return 0;
}

int pmus_count_cores(struct error *err)
{
	GUARD(&lock);
	if (!cores_are_known) {
		core_count = 0;
		cores_are_known = pmus_for_each(add_if_core, NULL, err) == 0;
	}
	return cores_are_known ? (int)core_count : -1;
}

const char *pmu_core_name(size_t core)
{
	return cores[core];
}

int pmu_is_core(const char *pmu, struct error *err)
{
	const int count = pmus_count_cores(err);

	for (int i = 0; i < count; i++)
		if (strcmp(cores[i], pmu) == 0)
			return 1;
	return count < 0 ? -1 : 0;
}

bool pmus_have_hardware(void)
{
	struct error ignored;

	return pmus_count_cores(&ignored) > 0;
}

int pmus_fail_no_hardware(const char *name, struct error *err)
{
	return fail(err, EOPNOTSUPP,
		    "%.100s needs a hardware PMU, and this machine has none; enable the virtual "
		    "machine's PMU, or choose from ctrdesc, such as cpu-clock",
		    name);
}

/* The suffix is decimal or a hex address. A short word such as the "df" of amd_df is neither. */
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

/* Elsewhere a number inside a name is a version or a type, as in uncore_pcie3_0. */
static bool has_several_numbers(const char *pmu)
{
	static const char *const drivers[] = { "hisi_", "l3cache_", "cxl_pmu_", "mac_iod",
					       "pci_iod" };

	for (size_t i = 0; i < ARRAY_LEN(drivers); i++)
		if (skip_prefix(pmu, drivers[i]))
			return true;
	return false;
}

void pmu_kind(const char *pmu, char kind[MAX_PMU_NAME + 1])
{
	if (!has_several_numbers(pmu)) {
		snprintf(kind, MAX_PMU_NAME + 1, "%.*s", (int)pmu_kind_length(pmu), pmu);
		return;
	}
	while (*pmu) {
		const size_t digits = strspn(pmu, "0123456789");

		if (digits > 0 && !isalpha((unsigned char)pmu[digits])) {
			*kind++ = '*';
			pmu += digits;
		} else {
			*kind++ = *pmu++;
		}
	}
	*kind = '\0';
}

bool pmus_are_of_a_kind(const char *a, const char *b)
{
	char a_kind[MAX_PMU_NAME + 1], b_kind[MAX_PMU_NAME + 1];

	pmu_kind(a, a_kind);
	pmu_kind(b, b_kind);
	return strcmp(a_kind, b_kind) == 0;
}

const struct event_part *pmu_find_part(const struct event *event, const char *pmu)
{
	for (size_t i = 0; i < event->part_count; i++)
		if (strcmp(event->parts[i].pmu, pmu) == 0)
			return &event->parts[i];
	return NULL;
}

int pmu_set_unit(struct event *event, double scale, const char *unit, bool gauge, struct error *err)
{
	char word[sizeof(event->unit)];

	snprintf(word, sizeof(word), "%s", unit);
	for (char *at = word; *at; at++) /* Tables separate columns with blanks. */
		*at = isgraph((unsigned char)*at) ? *at : '_';
	if (event->part_count > 1 && (scale != event->scale || strcmp(word, event->unit) != 0 ||
				      gauge != !!(event->flags & EVENT_GAUGE)))
		return fail(err, EINVAL,
			    "%.100s has different scales or units on %s and %s; name one PMU",
			    event->name, event->parts[0].pmu,
			    event->parts[event->part_count - 1].pmu);
	event->scale = scale;
	memcpy(event->unit, word, sizeof(word));
	if (gauge)
		event->flags |= EVENT_GAUGE | EVENT_NO_SAMPLES;
	return 0;
}

static int describe_noncore(struct event *event, const char *pmu, struct error *err)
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

static int describe_part(struct event *event, struct event_part *part, struct error *err)
{
	uint64_t type;
	const int found = pmu_read_number(part->pmu, "type", &type, err);

	if (found <= 0)
		return found ? -1
			     : fail(err, EOPNOTSUPP, "sysfs gives the %s PMU no type", part->pmu);
	part->attr.type = (uint32_t)type;
	const int is_core = pmu_is_core(part->pmu, err);
	if (is_core <= 0)
		return is_core ? -1 : describe_noncore(event, part->pmu, err);
	event->flags |= EVENT_HARDWARE;
	return core_count > 1 ? pmu_read_cpus(part->pmu, "cpus", &part->cpus, err) : 0;
}

struct event_part *pmu_add_part(struct event *event, const char *pmu, struct error *err)
{
	struct event_part *part = event_add_part(event, pmu, 0, 0, err);

	return part && describe_part(event, part, err) >= 0 ? part : NULL;
}

int pmus_add_core_parts(struct event *event, uint32_t type, uint64_t config, struct error *err)
{
	if (pmus_count_cores(err) < 0)
		return -1;
	event->flags |= EVENT_HARDWARE;
	if (core_count == 0)
		return event_add_part(event, "cpu", type, config, err) ? 0 : -1;
	if (core_count == 1 && type != PERF_TYPE_RAW)
		return event_add_part(event, cores[0], type, config, err) ? 0 : -1;
	for (size_t i = 0; i < core_count; i++) {
		struct event_part *part = pmu_add_part(event, cores[i], err);
		const int encoded = part ? arm_generic_encode(part, type, config, err) : -1;

		if (encoded < 0)
			return -1;
		if (encoded)
			continue;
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
	GUARD(&lock);
	free(cores);
	cores = NULL;
	cores_are_known = false;
}

#include "pmc/names/libpfm.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/tables/cpuid.h"

#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialized;

/* CPUs that libpfm4 4.13 takes for another core, or for none. */
static const struct detection_fix {
	const char *cpuid;
	pfm_pmu_t detected, right;
} detection_fixes[] = {
	{ "GenuineIntel-6-6C", PFM_PMU_INTEL_ICL, PFM_PMU_INTEL_ICX },
	{ "AuthenticAMD-25-[167A].", PFM_PMU_NONE, PFM_PMU_AMD64_FAM19H_ZEN4 },
};
static const struct detection_fix *fix; /* for this CPU, or NULL */

static int find_fix(struct error *err)
{
	char id[MAX_CPUID + 1];
	int found = cpuid_read(NULL, id, err);

	for (size_t i = 0; i < ARRAY_LEN(detection_fixes) && found == 0; i++) {
		found = cpuid_matches(detection_fixes[i].cpuid, id, err);
		fix = found > 0 ? &detection_fixes[i] : NULL;
	}
	/* pfm_initialize reads this, and then also encodes for models that it did not detect. */
	return fix && setenv("LIBPFM_ENCODE_INACTIVE", "1", 1) < 0 ? fail_memory(err) : found;
}

/* If pfm_initialize fails, so does every other call, and no native name is found. */
static void lock_libpfm(void)
{
	pthread_mutex_lock(&lock);
	if (!initialized)
		initialized = pfm_initialize() == PFM_SUCCESS;
}

static void unlock_libpfm(void)
{
	pthread_mutex_unlock(&lock);
}

/*
 * libpfm4 treats a file that it cannot open as an absent CPU or PMU, and reports success. Only
 * errno shows that it ran out of memory or descriptors.
 */
int libpfm_start(struct error *err)
{
	if (find_fix(err) < 0)
		return -1;
	errno = 0;
	lock_libpfm();
	unlock_libpfm();
	return is_shortage(errno) ? fail_shortage(err, errno) : 0;
}

static enum model_kind kind_of(const pfm_pmu_info_t *info)
{
	if (info->pmu == PFM_PMU_INTEL_X86_ARCH)
		return MODEL_ARCHITECTURAL;
	return info->type == PFM_PMU_TYPE_CORE	   ? MODEL_CORE
	       : info->type == PFM_PMU_TYPE_UNCORE ? MODEL_UNCORE
						   : MODEL_KERNEL;
}

/* Puts the right core first, in place of any that libpfm4 detected. Returns the new count. */
static size_t apply_fix(struct model models[MAX_MODELS], size_t count)
{
	pfm_pmu_info_t detected = { .size = sizeof(detected) }, right = { .size = sizeof(right) };
	const bool has_core = count > 0 && models[0].kind == MODEL_CORE;

	if (!fix || count == MAX_MODELS || pfm_get_pmu_info(fix->right, &right) != PFM_SUCCESS)
		return count;
	if (!has_core) {
		memmove(models + 1, models, count++ * sizeof(*models));
		models[0] = (struct model){ right.name, right.name, MODEL_CORE, right.first_event };
	} else if (pfm_get_pmu_info(fix->detected, &detected) == PFM_SUCCESS &&
		   strcmp(models[0].name, detected.name) == 0) {
		models[0] =
			(struct model){ right.name, detected.name, MODEL_CORE, right.first_event };
	}
	return count;
}

size_t libpfm_models(struct model models[MAX_MODELS])
{
	size_t count = 0;

	lock_libpfm();
	for (enum model_kind kind = MODEL_CORE; kind <= MODEL_KERNEL; kind++)
		for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX && count < MAX_MODELS; pmu++) {
			pfm_pmu_info_t info = { .size = sizeof(info) };

			if (pfm_get_pmu_info(pmu, &info) == PFM_SUCCESS && info.is_present &&
			    kind_of(&info) == kind)
				models[count++] = (struct model){ info.name, info.name, kind,
								  info.first_event };
		}
	count = apply_fix(models, count);
	unlock_libpfm();
	return count;
}

int libpfm_encode(const struct model *model, const char *name, struct perf_event_attr *attr,
		  struct error *err)
{
	char qualified[2 * MAX_EVENT_NAME];
	/* libpfm4 may have been built with a larger perf_event_attr than this program. */
	union {
		struct perf_event_attr attr;
		char room[512];
	} padded = { .room = { 0 } };
	pfm_perf_encode_arg_t argument = { .attr = &padded.attr,
					   .size = sizeof(argument),
					   .cpu = -1 };

	snprintf(qualified, sizeof(qualified), "%s::%s", model->name, name);
	lock_libpfm();
	errno = 0;
	const int code = pfm_get_os_event_encoding(qualified, PFM_PLM0 | PFM_PLM3,
						   PFM_OS_PERF_EVENT_EXT, &argument);
	unlock_libpfm();
	*attr = padded.attr;
	if (is_shortage(errno)) /* libpfm4 reads the PMU's type from sysfs each time. */
		return fail_shortage(err, errno);
	if (code == PFM_SUCCESS && argument.cpu >= 0)
		return fail(err, EOPNOTSUPP,
			    "%.100s: the bank's target chooses the CPU, not cpu=", name);
	if (code == PFM_SUCCESS || code == PFM_ERR_NOTFOUND)
		return code == PFM_SUCCESS;
	if (code == PFM_ERR_NOMEM)
		return fail_memory(err);
	return fail(err, code == PFM_ERR_NOTSUPP ? EOPNOTSUPP : EINVAL, "%.100s: %s", name,
		    pfm_strerror(code));
}

/* The lock is dropped around `visit`, which may call libpfm_encode. */
static void list_event(const pfm_event_info_t *event, event_visitor *visit, void *context)
{
	char name[MAX_EVENT_NAME + 1];

	visit(&(struct event_listing){ event->name, "native", "", event->desc, false }, context);
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		lock_libpfm();
		const int code = pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask);
		unlock_libpfm();
		if (code != PFM_SUCCESS || mask.type != PFM_ATTR_UMASK)
			continue;
		snprintf(name, sizeof(name), "%s:%s", event->name, mask.name);
		visit(&(struct event_listing){ name, "native", "", mask.desc, false }, context);
	}
}

void libpfm_list(const struct model *model, event_visitor *visit, void *context)
{
	for (int index = model->first_event; index >= 0;) {
		pfm_event_info_t event = { .size = sizeof(event) };

		lock_libpfm();
		const int code = pfm_get_event_info(index, PFM_OS_NONE, &event);
		index = pfm_get_event_next(index);
		unlock_libpfm();
		if (code == PFM_SUCCESS)
			list_event(&event, visit, context);
	}
}

static bool has_event(const pfm_pmu_info_t *info, const char *name, size_t length)
{
	for (int index = info->first_event; index >= 0; index = pfm_get_event_next(index)) {
		pfm_event_info_t event = { .size = sizeof(event) };

		if (pfm_get_event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS &&
		    strncasecmp(event.name, name, length) == 0 && event.name[length] == '\0')
			return true;
	}
	return false;
}

bool libpfm_knows(const char *name, size_t length)
{
	bool known = false;

	for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX && !known; pmu++) {
		pfm_pmu_info_t info = { .size = sizeof(info) };

		lock_libpfm();
		known = pfm_get_pmu_info(pmu, &info) == PFM_SUCCESS &&
			kind_of(&info) == MODEL_CORE && has_event(&info, name, length);
		unlock_libpfm();
	}
	return known;
}

void libpfm_finish(void)
{
	GUARD(&lock);
	if (initialized)
		pfm_terminate();
	initialized = false;
}

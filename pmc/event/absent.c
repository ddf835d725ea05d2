#include "pmc/event/absent.h"

#include "pmc/base/array.h"
#include "pmc/event/libpfm.h"
#include "pmc/event/vendor.h"

#include <fnmatch.h>
#include <string.h>

static const char *const known_pmus[] = {
	"cpu_core", "cpu_atom", "uncore_*", "imc*", "cha*",  "cstate_*", "power*",
	"msr",	    "amd_*",	"ibs_*",    "arm*", "i915*", "intel_*",	 "hv_*",
};

static const char *const known_aliases[] = {
	"energy-pkg",	  "energy-cores",      "energy-ram", "energy-gpu",
	"energy-psys",	  "c[0-9]*-residency", "[am]perf",   "cpu_thermal_margin",
	"slots",	  "topdown-*",	       "mem-loads",  "mem-stores",
	"cas_count_read", "cas_count_write",   "unc_*",	     "offcore_response.*",
};

static bool matches_any(const char *const *patterns, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

bool pmu_is_real_elsewhere(const char *pmu)
{
	return matches_any(known_pmus, ARRAY_LEN(known_pmus), pmu);
}

bool name_is_real_elsewhere(const char *name)
{
	char word[MAX_EVENT_NAME + 1], translated[2 * MAX_EVENT_NAME];
	const char *model_end = strstr(name, "::"), *pmu_end = strchr(name, '/');

	name = pmu_end ? pmu_end + 1 : model_end ? model_end + 2 : name;
	*(char *)mempcpy(word, name, strcspn(name, ",/")) = '\0';
	return matches_any(known_aliases, ARRAY_LEN(known_aliases), word) ||
	       vendor_translate(word, translated, sizeof(translated)) ||
	       libpfm_knows(word, strcspn(word, ":."));
}

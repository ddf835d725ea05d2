#include "pmc/names/unknown.h"

#include "pmc/base/array.h"
#include "pmc/event/pmu.h"
#include "pmc/event/suggest.h"
#include "pmc/event/tracefs.h"
#include "pmc/names/libpfm.h"
#include "pmc/names/vendor.h"

#include <ctype.h>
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

static bool name_is_real_elsewhere(const char *name)
{
	char word[MAX_EVENT_NAME + 1], translated[2 * MAX_EVENT_NAME];
	const char *model_end = strstr(name, "::"), *pmu_end = strchr(name, '/');

	name = pmu_end ? pmu_end + 1 : model_end ? model_end + 2 : name;
	*(char *)mempcpy(word, name, strcspn(name, ",/")) = '\0';
	return matches_any(known_aliases, ARRAY_LEN(known_aliases), word) ||
	       vendor_translate(word, translated, sizeof(translated)) ||
	       libpfm_knows(word, strcspn(word, ":."));
}

int unknown_check_tracefs(const char *name, struct error *err)
{
	const char *colon = strchr(name, ':');

	if (!colon || !islower((unsigned char)name[0]) || !islower((unsigned char)colon[1]))
		return 0;
	return tracefs_check(err);
}

static void list_syntaxes(event_visitor *visit, void *context, void *owner)
{
	struct error ignored;

	(void)owner;
	for (size_t i = 0; i < syntax_count; i++)
		if (event_syntaxes[i].list)
			event_syntaxes[i].list(visit, context, &ignored);
}

void unknown_suggest(const char *name, struct error *err)
{
	if (suggest_among(name, list_syntaxes, NULL, err))
		return;
	/* perf knows more of the vendors' names. Its `list --details` cuts config1 to 32 bits. */
	if (strpbrk(name, "._") && !strchr(name, ':') && pmus_have_hardware())
		suggest_remedy(err,
			       "; if perf has it, take the numbers that perf stat -vv prints, and "
			       "write PMU/config=N,config1=N/, where a core's PMU is cpu");
}

int unknown_fail(const struct parse_state *parse, const char *name, struct error *err)
{
	const bool real = parse->explain && name_is_real_elsewhere(name);

	if (parse->explain && !real && unknown_check_tracefs(name, err) < 0)
		return -1;
	error_set(err, real ? EOPNOTSUPP : EINVAL,
		  real ? "no \"%.100s\" is known on this machine" : "unknown event \"%.100s\"",
		  name);
	if (parse->explain)
		unknown_suggest(name, err);
	return -1;
}

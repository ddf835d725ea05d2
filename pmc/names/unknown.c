#include "pmc/names/unknown.h"

#include "pmc/base/array.h"
#include "pmc/event/pmu.h"
#include "pmc/event/suggest.h"
#include "pmc/event/tracefs.h"
#include "pmc/names/libpfm.h"
#include "pmc/names/vendor.h"
#include "pmc/tables/tables.h"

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

/* The event in MODEL::EVENT or PMU/EVENT,TERM/. */
static void take_word(const char *name, char word[MAX_EVENT_NAME + 1])
{
	const char *model_end = strstr(name, "::"), *pmu_end = strchr(name, '/');

	name = pmu_end ? pmu_end + 1 : model_end ? model_end + 2 : name;
	*(char *)mempcpy(word, name, strcspn(name, ",/")) = '\0';
}

static bool is_real_elsewhere(const char *word)
{
	char translated[2 * MAX_EVENT_NAME];

	return matches_any(known_aliases, ARRAY_LEN(known_aliases), word) ||
	       vendor_translate(word, translated, sizeof(translated)) ||
	       libpfm_knows(word, strcspn(word, ":."));
}

/* Fails if the tables have the word, which can only be for another PMU. */
static int check_other_pmus(const char *word, struct error *err)
{
	struct table_event *entries;
	const int count = tables_find(word, &entries, err);

	if (count > 0 && !pmus_have_hardware())
		pmus_fail_no_hardware(word, err);
	else if (count > 0)
		error_set(err, EOPNOTSUPP, "%.100s needs the %s PMU; info lists this machine's",
			  word, *entries[0].pmu ? entries[0].pmu : "core");
	free(entries);
	return count ? -1 : 0;
}

/* Fails if the name looks like a tracepoint and tracefs is unavailable. */
static int check_tracefs(const char *name, struct error *err)
{
	const char *colon = strchr(name, ':');

	if (!colon || !islower((unsigned char)name[0]) || !islower((unsigned char)colon[1]))
		return 0;
	return tracefs_check(err);
}

int parse_redirect(struct parse_state *parse, const char *name, struct error *err)
{
	const int result = parse_encode_as(parse, name, err);

	if (result != NO_MATCH)
		return result;
	if (check_tracefs(name, err) < 0)
		return -1;
	return fail(err, EOPNOTSUPP, "%.100s needs %.100s, which this machine lacks",
		    parse->event->name, name);
}

static void list_syntaxes(event_visitor *visit, void *context, void *owner)
{
	struct error ignored;

	for (const struct event_syntax *syntax = owner; syntax->encode; syntax++)
		if (syntax->list)
			syntax->list(visit, context, &ignored);
	tables_for_each_name(visit, context, &ignored);
}

void unknown_suggest(const struct parse_state *parse, const char *name, struct error *err)
{
	char word[MAX_EVENT_NAME + 1];
	struct error why;

	take_word(name, word);
	const bool may_be_vendors =
		strpbrk(word, "._") && !strchr(word, ':') && pmus_have_hardware();
	const char *remedy = may_be_vendors ? tables_remedy() : NULL;
	if (may_be_vendors && tables_are_incomplete(&why)) {
		suggest_remedy(err, "; a table did not load: ");
		suggest_remedy(err, why.text);
	} else if (remedy) {
		suggest_remedy(err, "; for the vendor's names, ");
		suggest_remedy(err, remedy);
	}
	suggest_among(name, list_syntaxes, (void *)parse->syntaxes, err);
}

int unknown_fail(const struct parse_state *parse, const char *name, struct error *err)
{
	char word[MAX_EVENT_NAME + 1];

	take_word(name, word);
	if (check_other_pmus(word, err) < 0)
		return -1;
	const bool real = parse->explain && is_real_elsewhere(word);
	if (parse->explain && !real && check_tracefs(name, err) < 0)
		return -1;
	error_set(err, real ? EOPNOTSUPP : EINVAL,
		  real ? "no \"%.100s\" is known on this machine" : "unknown event \"%.100s\"",
		  name);
	if (parse->explain)
		unknown_suggest(parse, name, err);
	return -1;
}

/*
 * Events of sysfs PMUs: PMU/TERM,.../ on each matching PMU, EVENT/TERM,.../, and a bare alias. An
 * alias is from sysfs, or else from perf's tables.
 */

#include "pmc/event/alias.h"
#include "pmc/event/format.h"
#include "pmc/event/pmu.h"
#include "pmc/names/generic.h"
#include "pmc/names/syntax.h"
#include "pmc/names/table_event.h"
#include "pmc/names/unknown.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

struct pmu_search {
	const struct parse_state *parse;
	const char *pattern; /* NULL for every PMU */
	struct terms terms;
	size_t matched;
	const char *inner_name; /* the name of `inner`, looked up once for all PMUs */
	struct event *inner;
	const char *table_name; /* likewise, of `entries` */
	struct table_event *entries;
	int entry_count;
};

static bool is_named(const char *pmu, const char *pattern)
{
	return fnmatch(pattern, pmu, FNM_CASEFOLD) == 0 ||
	       (strlen(pattern) == pmu_kind_length(pmu) &&
		strncasecmp(pattern, pmu, strlen(pattern)) == 0);
}

/* Returns 1 if the PMU matches search->pattern. */
static int pmu_matches(const struct pmu_search *search, const char *pmu, struct error *err)
{
	const char *short_name = skip_prefix(pmu, "uncore_");

	if (!search->pattern || is_named(pmu, search->pattern))
		return 1;
	if (short_name)
		return is_named(short_name, search->pattern);
	return strcasecmp(search->pattern, "cpu") == 0 ? pmu_is_core(pmu, err) : 0;
}

static bool is_raw(const struct term *term, uint64_t *config)
{
	return !term->value && raw_parse(term->name, config);
}

/* Whether a term without a value names an event. An alias wins over a code: "read" is not 0xead. */
static int names_event(const struct term *term, const char *pmu, struct error *err)
{
	struct format format;
	struct alias alias;
	uint64_t config;

	if (term->value || term_is_tool_term(term))
		return 0;
	if (is_raw(term, &config))
		return alias_find(&alias, pmu, term->name, err);
	const int is_field = field_find(&format, pmu, term->name, err);
	return is_field < 0 ? -1 : !is_field;
}

/* Takes the term that names an event out of the list. */
static int take_event_term(struct terms *terms, const char *pmu, const char **word,
			   struct error *err)
{
	for (size_t i = 0; i < terms->count; i++) {
		const struct term *term = &terms->list[i];
		const bool by_value = term->value && strcasecmp(term->name, "event") == 0 &&
				      isalpha((unsigned char)term->value[0]);
		const int found = by_value ? 1 : names_event(term, pmu, err);

		if (found > 0) {
			*word = by_value ? term->value : term->name;
			terms->list[i] = terms->list[--terms->count];
		}
		if (found)
			return found;
	}
	return 0;
}

/* Refuses two terms that each set a whole config. perf silently drops the first. */
static int check_configs(const struct terms *terms, const char *pmu, struct error *err)
{
	unsigned given = 0;

	for (size_t i = 0; i < terms->count; i++) {
		const struct term *term = &terms->list[i];
		struct format format = { 0 };
		uint64_t config;

		if (!is_raw(term, &config) && !field_is_config(&format, term->name))
			continue;
		if (given & 1U << format.word)
			return fail(err, EINVAL, "%.60s sets a config of %s that is set already",
				    term->name, pmu);
		given |= 1U << format.word;
	}
	return 0;
}

static int set_fields(struct event_part *part, const struct terms *terms, struct error *err)
{
	for (size_t i = 0; i < terms->count; i++) {
		uint64_t config;

		if (is_raw(&terms->list[i], &config))
			part->attr.config |= config;
		else if (!term_is_tool_term(&terms->list[i]) &&
			 field_set(&part->attr, part->pmu, &terms->list[i], err) < 0)
			return -1;
	}
	return 0;
}

/* As with an alias, a term replaces the event's own value. */
static int replace_fields(struct event_part *part, const struct terms *terms, struct error *err)
{
	for (size_t i = 0; i < terms->count; i++)
		if (field_clear(&part->attr, part->pmu, terms->list[i].name, err) < 0)
			return -1;
	return set_fields(part, terms, err);
}

/* Adds a part that has no alias, and so has scale 1 and no unit. */
static struct event_part *add_plain_part(struct event *event, const char *pmu, struct error *err)
{
	struct event_part *part = pmu_add_part(event, pmu, err);

	return part && pmu_set_unit(event, 1, "", false, err) == 0 ? part : NULL;
}

/* Adds this PMU's part of an event in another syntax, as in cpu_atom/cycles/. */
static int add_inner_part(struct pmu_search *search, const char *pmu, const char *word,
			  const struct terms *terms, struct error *err)
{
	/* The lookup is privileged, so it must not see a probe or a tracepoint. */
	if (strchr(word, ':'))
		return 0;
	if (word != search->inner_name) {
		event_unref(search->inner);
		search->inner = search->parse->lookup(word, err);
		search->inner_name = word;
		if (!search->inner && is_shortage(err->code))
			return -1;
	}
	const struct event_part *found = search->inner ? pmu_find_part(search->inner, pmu) : NULL;
	if (!found)
		return 0;
	struct event_part *part = add_plain_part(search->parse->event, pmu, err);
	if (!part)
		return -1;
	if (found->attr.type != part->attr.type && terms_have_fields(terms))
		return fail(err, EINVAL, "%s is a generic event, and takes no fields", word);
	part->attr = found->attr;
	return replace_fields(part, terms, err);
}

static int add_alias(struct event *event, const char *pmu, const struct alias *alias,
		     const struct terms *terms, struct error *err)
{
	struct event_part *part = pmu_add_part(event, pmu, err);

	if (!part || alias_set_fields(&part->attr, pmu, alias, terms, err) < 0 ||
	    set_fields(part, terms, err) < 0)
		return -1;
	return alias_describe(event, alias, err);
}

static int find_entries(struct pmu_search *search, const char *word, struct error *err)
{
	if (word != search->table_name) {
		free(search->entries);
		search->entry_count = tables_find(word, &search->entries, err);
		search->table_name = word;
	}
	return search->entry_count;
}

/* Returns 1, or 0 if the tables give this PMU no such event. */
static int add_entry(struct pmu_search *search, const char *pmu, const struct terms *terms,
		     struct error *err)
{
	struct event *event = search->parse->event;

	for (int i = 0; i < search->entry_count; i++) {
		const int is_on = table_event_is_on(&search->entries[i], pmu, err);

		if (is_on == 0)
			continue;
		if (is_on < 0 || table_event_add(event, pmu, &search->entries[i], terms, err) < 0)
			return -1;
		return set_fields(&event->parts[event->part_count - 1], terms, err) < 0 ? -1 : 1;
	}
	return 0;
}

static int encode_on(void *context, const char *pmu, struct error *err)
{
	struct pmu_search *search = context;
	struct terms terms = search->terms; /* A copy to edit, whose strings stay in search. */
	const char *word = NULL;
	struct alias alias;
	const int wanted = pmu_matches(search, pmu, err);

	if (wanted <= 0)
		return wanted;
	search->matched++;
	if (!search->pattern)
		word = terms.list[--terms.count].name;
	else if (take_event_term(&terms, pmu, &word, err) < 0)
		return -1;
	if (!word) {
		struct event_part *part = add_plain_part(search->parse->event, pmu, err);

		return part ? set_fields(part, &terms, err) : -1;
	}
	int found = alias_find(&alias, pmu, word, err);
	if (found)
		return found < 0 ? -1 : add_alias(search->parse->event, pmu, &alias, &terms, err);
	if (!search->pattern)
		return 0;
	found = find_entries(search, word, err) < 0 ? -1 : add_entry(search, pmu, &terms, err);
	if (found)
		return found < 0 ? -1 : 0;
	return add_inner_part(search, pmu, word, &terms, err);
}

static int encode_entry_on(void *context, const char *pmu, struct error *err)
{
	struct pmu_search *search = context;

	return add_entry(search, pmu, &search->terms, err) < 0 ? -1 : 0;
}

/* A sum over PMUs of different kinds would be meaningless. */
static int check_sum(struct event *event, struct error *err)
{
	const char *first = event->parts[0].pmu;
	const int cores = pmus_count_cores(err);

	if (cores < 0)
		return -1;
	const bool on_cores = pmu_is_core(first, err) > 0;
	for (size_t i = 1; i < event->part_count; i++) {
		const char *pmu = event->parts[i].pmu;

		if (on_cores ? pmu_is_core(pmu, err) <= 0 : !pmus_are_of_a_kind(first, pmu))
			return fail(err, EINVAL, "%.100s is on both %s and %s; write PMU/EVENT/",
				    event->name, first, pmu);
	}
	if (on_cores && event->part_count < (size_t)cores)
		event_add_warning(event, "this event counts on one type of core alone");
	if (strcmp(first, "software") == 0)
		generic_describe_software(event, event->parts[0].attr.config);
	return ENCODED;
}

static int search_pmus(struct pmu_search *search, entry_visitor *encode, struct error *err)
{
	const int result = pmus_for_each(encode, search, err);

	free(search->entries);
	event_unref(search->inner);
	if (result < 0)
		return -1;
	return search->parse->event->part_count > 0 ? check_sum(search->parse->event, err)
						    : NO_MATCH;
}

/* The word before the slash may be an event, as in cycles/period=1000/ or mem-loads/ldlat=30/. */
static int encode_event_terms(struct parse_state *parse, const struct pmu_search *search,
			      struct error *err)
{
	struct event *event = parse->event;
	const bool has_fields = terms_have_fields(&search->terms);
	const int result = parse_encode_as(parse, search->pattern, err);

	if (result == NO_MATCH && !has_fields && search->terms.count > 0)
		return unknown_fail(parse, search->pattern, err);
	if (result != ENCODED || !has_fields)
		return result;
	for (size_t i = 0; i < event->part_count; i++) {
		struct event_part *part = &event->parts[i];

		/* In the fixed types other than PERF_TYPE_RAW, config is an id without fields. */
		if (part->attr.type < PERF_TYPE_MAX && part->attr.type != PERF_TYPE_RAW)
			return fail(err, EINVAL,
				    "%.100s: %.100s takes no fields, only terms such as name=",
				    parse->stem, search->pattern);
		if (replace_fields(part, &search->terms, err) < 0)
			return -1;
	}
	return ENCODED;
}

static int encode_without_pmu(struct parse_state *parse, const struct pmu_search *search,
			      struct error *err)
{
	if (strcasecmp(search->pattern, "cpu") == 0)
		return pmus_fail_no_hardware(parse->stem, err);
	if (pmu_is_real_elsewhere(search->pattern))
		return fail(err, EOPNOTSUPP,
			    "this machine has no %.60s PMU; info lists those it has",
			    search->pattern);
	return encode_event_terms(parse, search, err);
}

int pmu_terms_encode(struct parse_state *parse, struct error *err)
{
	char pattern[sizeof(parse->stem)];
	struct pmu_search search = { .parse = parse, .pattern = pattern };
	const char *open = strchr(parse->stem, '/');

	if (!open)
		return NO_MATCH;
	const char *close = strchr(open + 1, '/');
	if (!close || close[1] || open == parse->stem)
		return fail(err, EINVAL,
			    "\"%.100s\" is not PMU/TERMS/ with any modifiers after it, as in "
			    "cpu/event=0x3c/u",
			    parse->name);
	*(char *)mempcpy(pattern, parse->stem, (size_t)(open - parse->stem)) = '\0';
	if (terms_parse(&search.terms, open + 1, (size_t)(close - open - 1), err) < 0)
		return -1;

	int result = search_pmus(&search, encode_on, err);
	if (result == NO_MATCH && search.matched == 0)
		result = encode_without_pmu(parse, &search, err);
	if (result != ENCODED)
		return result;
	if (terms_set_label(&search.terms, parse->event, err) < 0)
		return -1;
	if (terms_check_tool_terms(&search.terms, parse->event, err) == 0 &&
	    check_configs(&search.terms, parse->event->parts[0].pmu, err) == 0)
		return ENCODED;
	if (!parse_is_restored(parse))
		return -1;
	event_add_warning(parse->event, err->text);
	return ENCODED;
}

int pmu_alias_encode(struct parse_state *parse, struct error *err)
{
	struct pmu_search search = { .parse = parse };

	if (strchr(parse->stem, ':'))
		return NO_MATCH;
	search.terms.list[search.terms.count++].name = parse->stem;
	return search_pmus(&search, encode_on, err);
}

int table_encode(struct parse_state *parse, struct error *err)
{
	struct pmu_search search = { .parse = parse };

	if (strpbrk(parse->stem, ":/"))
		return NO_MATCH;
	const int native = native_encode_if_ambiguous(parse, err);
	if (native != NO_MATCH)
		return native;
	const int count = find_entries(&search, parse->stem, err);
	if (count > 0)
		return search_pmus(&search, encode_entry_on, err);
	free(search.entries);
	return count < 0 ? -1 : NO_MATCH;
}

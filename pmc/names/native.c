/* Native events: libpfm4's [MODEL::]EVENT[:MASK][:MODIFIER], and the vendors' EVENT.MASK. */

#include "pmc/event/alias.h"
#include "pmc/event/pmu.h"
#include "pmc/event/precision.h"
#include "pmc/names/generic.h"
#include "pmc/names/libpfm.h"
#include "pmc/names/syntax.h"
#include "pmc/names/unknown.h"
#include "pmc/names/vendor.h"

#include <stdio.h>
#include <string.h>

#define X86_CODE UINT64_C(0xffff) /* the event and its unit mask */
#define X86_CMASK UINT64_C(0xff000000)

struct type_search {
	uint32_t type;
	char pmu[MAX_PMU_NAME + 1];
};

struct native_listing {
	event_visitor *visit;
	void *context;
	const struct model *earlier, *model;
	struct error *err;
	bool failed;
};

static int match_type(void *context, const char *pmu, struct error *err)
{
	struct type_search *search = context;
	uint64_t type;
	const int found = pmu_read_number(pmu, "type", &type, err);

	if (found <= 0)
		return found;
	snprintf(search->pmu, sizeof(search->pmu), "%s", pmu);
	return type == search->type;
}

/* Adds a part on the PMU that has attr->type, unless an earlier model has added one there. */
static int add_parts(struct event *event, const struct model *model,
		     const struct perf_event_attr *attr, struct error *err)
{
	struct type_search search = { .type = attr->type };
	const int cores = pmus_count_cores(err);

	if (cores < 0)
		return -1;
	if (attr->type == PERF_TYPE_TRACEPOINT)
		return fail(err, EINVAL, "write a tracepoint as SYSTEM:NAME");
	if (model->kind == MODEL_KERNEL || model->kind == MODEL_ARCHITECTURAL ||
	    (model->kind == MODEL_CORE && cores <= 1))
		return event->part_count > 0 ? 0
					     : generic_add(event, attr->type, attr->config, err);
	const int found = pmus_for_each(match_type, &search, err);
	if (found <= 0)
		return found ? -1
			     : fail(err, EOPNOTSUPP, "the kernel has no PMU for %s::%.100s",
				    model->name, event->name);
	if (pmu_find_part(event, search.pmu))
		return 0;
	struct event_part *part = pmu_add_part(event, search.pmu, err);
	if (!part)
		return -1;
	part->attr.config = attr->config;
	return 0;
}

/* libpfm4 sets exclude_guest by default. Keep that only with :mg, :mh or precise_ip. */
static void copy_settings(struct perf_event_attr *to, const struct perf_event_attr *from,
			  const char *name)
{
	to->config1 = from->config1;
	to->config2 = from->config2;
	to->precise_ip = from->precise_ip;
	to->exclusive = from->exclusive;
	to->pinned = from->pinned;
	if (strcasestr(name, ":mg") || strcasestr(name, ":mh") ||
	    (from->precise_ip && precision_excludes_guests())) {
		to->exclude_guest = from->exclude_guest;
		to->exclude_host = from->exclude_host;
	}
}

/* For an event from vendor_code, libpfm4 parses the modifiers on a stand-in event. */
static int encode_corrected(const struct model *model, const char *name,
			    struct perf_event_attr *attr, struct error *err)
{
	struct vendor_code code;
	const char *modifiers = vendor_code(model->name, name, &code);
	char stand_in[2 * MAX_EVENT_NAME];

	if (!modifiers)
		return libpfm_encode(model, name, attr, err);
	snprintf(stand_in, sizeof(stand_in), "%s%s",
		 model->kind == MODEL_ARCHITECTURAL ? "INSTRUCTION_RETIRED"
		 : strstr(model->name, "amd64")	    ? "RETIRED_INSTRUCTIONS"
						    : "INST_RETIRED:ANY_P",
		 modifiers);
	const int found = libpfm_encode(model, stand_in, attr, err);
	const uint64_t overridden = attr->config & X86_CMASK ? X86_CMASK : 0;
	attr->config = (attr->config & ~X86_CODE) | (code.config & ~overridden);
	attr->config1 = code.config1;
	return found;
}

static int encode_on(struct event *event, const struct model *model, const char *name,
		     struct error *err)
{
	const size_t first = event->part_count;
	struct perf_event_attr attr;
	const int found = encode_corrected(model, name, &attr, err);

	if (found <= 0)
		return found;
	if (attr.exclude_user && attr.exclude_kernel)
		return fail(err, EINVAL, "%.100s counts at no level; add :u or :k", name);
	if (add_parts(event, model, &attr, err) < 0)
		return -1;
	for (size_t i = first; i < event->part_count; i++) {
		copy_settings(&event->parts[i].attr, &attr, name);
		if (model->kind == MODEL_CORE &&
		    alias_check_implemented(event, &event->parts[i], err) < 0)
			return -1;
	}
	if (attr.exclude_user || attr.exclude_kernel)
		event->levels = attr.exclude_user ? LEVEL_OS : LEVEL_USER;
	if (attr.sample_period)
		event_add_warning(event, PERIOD_IS_IGNORED);
	return ENCODED;
}

static bool is_word(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

/* Without MODEL::, the name is summed over every model of the first kind that has it. */
static int encode_on_models(struct event *event, const char *name, struct error *err)
{
	struct model models[MAX_MODELS];
	const size_t count = libpfm_models(models);
	const char *separator = strstr(name, "::");
	const size_t prefix = separator ? (size_t)(separator - name) : 0;
	int result = NO_MATCH;

	for (size_t i = 0; i < count && result >= 0; i++) {
		if (result == ENCODED && models[i].kind != models[i - 1].kind)
			break;
		if (separator && !is_word(name, prefix, models[i].name) &&
		    !is_word(name, prefix, models[i].detected_name))
			continue;
		const int found =
			encode_on(event, &models[i], separator ? separator + 2 : name, err);
		result = found ? found : result;
	}
	return result;
}

/* Drops :u, :k=1 and the like from the event's name. Returns whether there were any. */
static bool drop_levels(char *name)
{
	bool dropped = false;

	for (char *at = name; (at = strchr(at, ':'));) {
		const char *next = strchrnul(at + 1, ':');

		if (next > at + 1 && strchr("ukUK", at[1]) && (next == at + 2 || at[2] == '=')) {
			memmove(at, next, strlen(next) + 1);
			dropped = true;
		} else {
			at++;
		}
	}
	return dropped;
}

static int encode_spelling(struct event *event, const char *name, struct error *err)
{
	char translated[2 * MAX_EVENT_NAME];

	event->part_count = 0;
	if (vendor_translate(name, translated, sizeof(translated))) {
		const int result = encode_on_models(event, translated, err);

		if (result == ENCODED || (result < 0 && err->code != EINVAL))
			return result;
	}
	return encode_on_models(event, name, err);
}

/*
 * In libpfm4, :e is edge detection and :S may be a unit mask; in perf both are modifiers. A name
 * with a dot is taken as perf's. Any other is first tried whole with libpfm4.
 */
int native_encode(struct parse_state *parse, struct error *err)
{
	struct event *event = parse->event;
	const bool dotted = strchr(parse->stem, '.') && !strchr(parse->stem, ':');
	int result = NO_MATCH;

	if (strchr(parse->name, ','))
		return NO_MATCH;
	if (*parse->modifiers && !dotted) {
		result = encode_spelling(event, parse->name, err);
		if (result == ENCODED)
			parse_keep_suffix(parse);
	}
	if (result == NO_MATCH || (result < 0 && err->code == EINVAL))
		result = encode_spelling(event, parse->stem, err);
	if (result < 0 && err->code == EINVAL && parse->explain)
		unknown_suggest(parse, parse->stem, err);
	if (result == ENCODED && drop_levels(event->name) && !event->levels)
		event->levels = LEVEL_BOTH;
	return result;
}

int native_encode_if_ambiguous(struct parse_state *parse, struct error *err)
{
	if (!strpbrk(parse->modifiers, "eI") || strchr(parse->stem, '.'))
		return NO_MATCH;
	const int result = encode_spelling(parse->event, parse->name, err);
	if (result == ENCODED)
		parse_keep_suffix(parse);
	else
		parse->event->part_count = 0;
	return result < 0 && !is_shortage(err->code) ? NO_MATCH : result;
}

/* Skips a name that an earlier model has, since that has been listed. */
static void visit_once(const struct event_listing *row, void *context)
{
	struct native_listing *walk = context;
	struct perf_event_attr attr;
	struct error why;

	for (const struct model *model = walk->earlier; model < walk->model; model++) {
		const int found = libpfm_encode(model, row->name, &attr, &why);

		if (found < 0 && is_shortage(why.code)) {
			*walk->err = why;
			walk->failed = true;
		}
		if (found)
			return;
	}
	if (!generic_is_hardware(row->name))
		walk->visit(row, walk->context);
}

int native_list(event_visitor *visit, void *context, struct error *err)
{
	struct model models[MAX_MODELS];
	const int cores = pmus_count_cores(err);

	if (cores < 0)
		return -1;
	const size_t count = cores > 0 ? libpfm_models(models) : 0;
	struct native_listing walk = { visit, context, models, models, err, false };
	/* A server has thousands of uncore names on scores of PMUs, which is too many to try. */
	for (; walk.model < models + count && walk.model->kind < MODEL_UNCORE; walk.model++)
		libpfm_list(walk.model, visit_once, &walk);
	return walk.failed ? -1 : 0;
}

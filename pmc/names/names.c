#include "pmc/names/names.h"

#include "pmc/event/dynamic.h"
#include "pmc/event/memo.h"
#include "pmc/event/pmu.h"
#include "pmc/event/precision.h"
#include "pmc/event/quirk.h"
#include "pmc/event/trial.h"
#include "pmc/names/libpfm.h"
#include "pmc/names/modifier.h"
#include "pmc/names/syntax.h"
#include "pmc/names/unknown.h"
#include "pmc/tables/tables.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Accepts "task_switch", as tables print it. Tried last, so a native such as ITLB_FLUSH wins. */
static int underscored_encode(struct parse_state *parse, struct error *err)
{
	struct parse_state spaced = *parse;

	if (!isalpha((unsigned char)spaced.stem[0]))
		return NO_MATCH;
	for (char *at = spaced.stem; (at = strchr(at, '_'));)
		*at = ' ';
	const int result = liteos_encode(&spaced, err);
	return result == NO_MATCH ? plan9_encode(&spaced, err) : result;
}

/* The first syntax that matches wins. The commonest come first, and need no system call. */
const struct event_syntax event_syntaxes[] = {
	{ generic_encode, generic_list, false },
	{ cache_encode, cache_list, false },
	{ wait_encode, wait_list, true },
	{ breakpoint_encode, NULL, false },
	{ uprobe_encode, NULL, false },
	{ kprobe_encode, NULL, false },
	{ liteos_encode, liteos_list, false },
	{ plan9_encode, plan9_list, false },
	{ pmu_terms_encode, NULL, false },
	{ pmu_alias_encode, pmu_alias_list, false },
	{ raw_encode, NULL, false }, /* after the aliases, for "read" is not 0xead */
	{ tracepoint_encode, tracepoint_list, true },
	{ table_encode, NULL, false }, /* table_list makes its own trials */
	{ native_encode, native_list, false },
	{ underscored_encode, NULL, false },
	{ 0 },
};

static const struct caller daemon_itself = { .privileged = true };
static _Atomic(const char *) default_name;

/* Strips the white space and the quotation marks around a pasted name. */
static int strip_name(const char *name, char stripped[MAX_EVENT_NAME + 1], struct error *err)
{
	name += strspn(name, BLANKS);
	size_t length = strlen(name);
	while (length > 0 && strchr(BLANKS, name[length - 1]))
		length--;
	if (length >= 2 && strchr("'\"", name[0]) && name[length - 1] == name[0]) {
		name++;
		length -= 2;
	}
	/* bpftrace's tracepoint:SYSTEM:NAME */
	const char *rest = skip_prefix(name, "tracepoint:");
	if (rest && strchr(rest, ':')) {
		length -= (size_t)(rest - name);
		name = rest;
	}
	if (length > MAX_EVENT_NAME)
		return fail(err, E2BIG, "an event name is at most %d bytes", MAX_EVENT_NAME);
	if (length == 0)
		return fail(err, EINVAL, "an event name is missing; ctrdesc lists them");
	if (name[0] == '{')
		return fail(err, EINVAL,
			    "a slot holds one event; write a list in braces to the bank's ctl");
	*(char *)mempcpy(stripped, name, length) = '\0';
	return 0;
}

static struct event *encode(const char *name, const struct caller *caller, bool explain,
			    struct error *err)
{
	char stripped[MAX_EVENT_NAME + 1];
	struct parse_state parse = { .name = stripped,
				     .caller = caller,
				     .explain = explain,
				     .syntaxes = event_syntaxes,
				     .lookup = names_lookup };

	if (strip_name(name, stripped, err) < 0)
		return NULL;
	parse.modifiers = modifiers_split(stripped, parse.stem);
	parse.event = event_create(parse.stem, err);
	if (!parse.event)
		return NULL;
	int result = parse_encode(&parse, err);
	if (result == NO_MATCH)
		result = unknown_fail(&parse, parse.stem, err);
	if (result == ENCODED && modifiers_apply(parse.modifiers, parse.event, err) == 0 &&
	    quirks_apply(parse.event, err) == 0 && precision_settle(parse.event, err) == 0)
		return parse.event;
	event_unref(parse.event);
	return NULL;
}

/*
 * event->name must resolve to the same event. Without its level, perf's EVENT:ue ends in :e, which
 * libpfm4 reads as edge detection.
 */
static int check_round_trip(const struct event *event, struct error *err)
{
	char stem[sizeof(event->name)];

	if (!event->levels || !(event->flags & EVENT_HARDWARE) ||
	    !*modifiers_split(event->name, stem))
		return 0;
	struct event *again = encode(event->name, &daemon_itself, false, err);
	const bool same = event_same(event, again), transient = !again && is_shortage(err->code);
	event_unref(again);
	if (same || transient)
		return same ? 0 : -1;
	return fail(err, EINVAL,
		    "the modifiers of %.100s mean one thing to perf and another to libpfm4; set "
		    "the level with user or os",
		    event->name);
}

struct event *names_encode(const char *name, const struct caller *caller, struct error *err)
{
	struct event *event = encode(name, caller, true, err);

	if (!event || check_round_trip(event, err) == 0)
		return event;
	event_unref(event);
	return NULL;
}

/* Takes over the reference, which may be NULL. */
static struct event *if_usable(struct event *event, const struct caller *caller, struct error *err)
{
	if (!event)
		return NULL;
	/* Without a core PMU, generic and raw events are still encoded, for one called "cpu". */
	const int cores = strcmp(event->parts[0].pmu, "cpu") == 0 ? pmus_count_cores(err) : 1;
	if ((event->flags & EVENT_ROOT_ONLY) && !caller->privileged)
		error_set(err, EPERM, "only root may count %.100s", event->name);
	else if (cores > 0)
		return event;
	else if (cores == 0)
		pmus_fail_no_hardware(event->name, err);
	event_unref(event);
	return NULL;
}

struct event *names_lookup(const char *name, struct error *err)
{
	return if_usable(encode(name, &daemon_itself, false, err), &daemon_itself, err);
}

/* A hypervisor may advertise a PMU that does not work, so try to open cycles. */
static const char *choose_default(struct error *err)
{
	if (!default_name) {
		struct event *cycles = names_lookup("cycles", err);
		const bool works = cycles && trial_open(cycles, err) == 0;

		event_unref(cycles);
		if (!works && is_shortage(err->code))
			return NULL;
		default_name = works ? "cycles" : "cpu-clock";
	}
	return default_name;
}

struct event *names_resolve(const char *name, const struct caller *caller, struct error *err)
{
	if (!name && !(name = choose_default(err)))
		return NULL;
	return if_usable(names_encode(name, caller, err), caller, err);
}

size_t names_first_length(const char *list)
{
	const size_t head = strcspn(list, ",/");
	const char *open = list + head, *colon = memchr(list, ':', head);

	/* The slashes of a uprobe's path and of mem:0x1000/8 start no terms. */
	const bool has_terms =
		*open == '/' && !(colon && (colon + 1 == open || isdigit((unsigned char)open[1])));
	const char *close = has_terms ? strchr(open + 1, '/') : NULL;
	return (size_t)(strchrnul(close ? close : list, ',') - list);
}

int names_start(struct error *err)
{
	return pmus_count_cores(err) < 0 ? -1 : libpfm_start(err);
}

void names_finish(void)
{
	default_name = NULL;
	dynamic_finish();
	libpfm_finish();
	memos_finish();
	tables_finish();
	pmus_finish();
}

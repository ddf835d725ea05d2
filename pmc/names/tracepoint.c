/* SYSTEM:NAME, where either may be a glob. For a single match, event->detail is "SYSTEM/NAME". */

#include "pmc/event/tracefs.h"
#include "pmc/names/syntax.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WILDCARDS "*?["
#define NAME_CHARACTERS                                                                            \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-" WILDCARDS "]!"

struct tracepoint_search {
	const char *pattern;
	struct event *event;
	bool hits_only;
};

struct tracepoint_listing {
	event_visitor *visit;
	void *context;
};

/* Hides the probes of pmcfs, since their tracepoint names would bypass probe.c's checks. */
static bool is_pmcfs_probe(const char *name)
{
	return skip_prefix(name, PROBE_SYSTEM_PREFIX);
}

static unsigned flags_of(const char *name)
{
	/* Both kinds fire with user registers, and perf_tp_event_match ignores exclude_user. */
	if (skip_prefix(name, "probe_") || skip_prefix(name, "uprobes:") ||
	    skip_prefix(name, "sdt_"))
		return EVENT_NO_LEVELS | EVENT_UPROBE;
	if (skip_prefix(name, "syscalls:"))
		return EVENT_NO_LEVELS;
	return EVENT_KERNEL_ONLY | (skip_prefix(name, "ftrace:") ? EVENT_ROOT_ONLY : 0);
}

/* These use __perf_count to add nanoseconds for each hit, which tracefs does not show. */
static const char *unit_of(const char *name)
{
	return skip_prefix(name, "sched:sched_stat_") ? "ns" : "";
}

static int add_tracepoint(struct event *event, const char *name, struct error *err)
{
	char path[MAX_EVENT_NAME + 1];
	uint64_t id;

	snprintf(path, sizeof(path), "%s", name);
	*strchrnul(path, ':') = '/';
	const int found = is_pmcfs_probe(name) ? 0 : tracefs_read_id(path, &id, err);
	if (found <= 0)
		return found;
	if (event->part_count == MAX_TRACEPOINT_MATCHES)
		return fail(err, E2BIG,
			    "a pattern sums at most %d tracepoints; raw_syscalls:sys_enter counts "
			    "every system call",
			    MAX_TRACEPOINT_MATCHES);
	if (event->part_count > 0 && ((event->flags ^ flags_of(name)) & EVENT_NO_LEVELS))
		return fail(err, EINVAL,
			    "%.100s heeds levels differently from other matches; name one system",
			    name);
	if (event->part_count > 0 && strcmp(event->unit, unit_of(name)) != 0)
		return fail(err, EINVAL,
			    "%.100s would add the nanoseconds of sched:sched_stat_* to the hits of "
			    "other tracepoints; narrow the pattern",
			    event->name);
	snprintf(event->unit, sizeof(event->unit), "%s", unit_of(name));
	if (!event_add_part(event, "tracepoint", PERF_TYPE_TRACEPOINT, id, err))
		return -1;
	event->flags |= EVENT_TRACEPOINT | flags_of(name);
	event->release = free;
	free(event->detail);
	event->detail = NULL;
	if (event->part_count == 1 && !(event->detail = strdup(path)))
		return fail_memory(err);
	return ENCODED;
}

static int add_if_matching(void *context, const char *name, struct error *err)
{
	const struct tracepoint_search *search = context;

	if (fnmatch(search->pattern, name, FNM_CASEFOLD) != 0 ||
	    (search->hits_only && *unit_of(name)))
		return 0;
	if (!strpbrk(search->pattern, WILDCARDS))
		snprintf(search->event->name, sizeof(search->event->name), "%s", name);
	return add_tracepoint(search->event, name, err) < 0 ? -1 : 0;
}

static int add_matches(struct tracepoint_search *search, struct error *err)
{
	char system[MAX_EVENT_NAME + 1];

	*(char *)mempcpy(system, search->pattern, strcspn(search->pattern, ":")) = '\0';
	return tracefs_for_each_event(system, add_if_matching, search, err);
}

static bool is_well_formed(const char *name)
{
	const size_t system = strspn(name, NAME_CHARACTERS);

	return system > 0 && name[system] == ':' && name[system + 1] &&
	       !name[system + 1 + strspn(name + system + 1, NAME_CHARACTERS)];
}

int tracepoint_encode(struct parse_state *parse, struct error *err)
{
	const bool whole = !strchr(parse->stem, ':');
	struct tracepoint_search search = { whole ? parse->name : parse->stem, parse->event,
					    .hits_only = false };

	if (!is_well_formed(search.pattern))
		return NO_MATCH;
	/* libpfm4's names have the same form, so without tracefs let the next syntax try. */
	if (tracefs_check(err) < 0)
		return err->code == EACCES || err->code == EOPNOTSUPP ? NO_MATCH : -1;
	int result = add_tracepoint(parse->event, search.pattern, err);
	if (result == NO_MATCH)
		result = add_matches(&search, err);
	if (result < 0 && err->code == EINVAL && parse_is_restored(parse)) {
		search.hits_only = true;
		search.event->part_count = search.event->flags = 0;
		event_add_warning(search.event,
				  "sched:sched_stat_* count nanoseconds, and are left out");
		result = add_matches(&search, err);
	}
	if (result < 0 || parse->event->part_count == 0)
		return result;
	if (whole)
		parse_keep_suffix(parse);
	return ENCODED;
}

static int visit_name(void *context, const char *name, struct error *err)
{
	const struct tracepoint_listing *walk = context;
	const struct event_listing row = { name, "tracepoint", unit_of(name), "", false };

	(void)err;
	if (is_well_formed(name) && !is_pmcfs_probe(name))
		walk->visit(&row, walk->context);
	return 0;
}

int tracepoint_list(event_visitor *visit, void *context, struct error *err)
{
	struct tracepoint_listing walk = { visit, context };

	if (tracefs_for_each_event("*", visit_name, &walk, err) == 0)
		return 0;
	return err->code == EACCES || err->code == EOPNOTSUPP || err->code == ENOENT ? 0 : -1;
}

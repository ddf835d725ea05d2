/*
 * The kernel parses filters. Comparing a field that holds a kernel address leaks it bit by bit, and
 * following a pointer reads memory, so only root may mention such a field.
 */

#include "pmc/event/filter.h"

#include "pmc/base/number.h"
#include "pmc/event/tracefs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct field_check {
	const char *filter;
	bool is_system_call; /* a system call's arguments are user addresses */
};

/* The filter is parenthesised and joined to event->filter, so it must not close that bracket. */
static bool is_balanced(const char *filter)
{
	int depth = 0;

	for (const char *at = filter; *at && depth >= 0; at++) {
		if ((*at == '"' || *at == '\'') && !(at = strchr(at + 1, *at)))
			return false;
		depth += (*at == '(') - (*at == ')');
	}
	return depth == 0;
}

static bool is_identifier(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* An operator follows a field, so a word just before a quotation mark is inside a string. */
static bool mentions(const char *filter, const char *field)
{
	for (const char *at = filter; *field && (at = strstr(at, field)); at++) {
		const char after = at[strlen(field)];

		if ((at == filter || !is_identifier(at[-1])) && !is_identifier(after) &&
		    after != '"' && after != '\'')
			return true;
	}
	return false;
}

/* A line is like "field:const void * ptr; offset:16; size:8; signed:0;". */
static int check_field(char *line, void *context, struct error *err)
{
	const struct field_check *check = context;
	char *type = strstr(line, "field:"), *end = strchr(line, ';');

	if (!type || !end || end < type)
		return 0;
	const bool wide = strstr(end, "size:8;") && strstr(end, "signed:0;");
	*end = '\0';
	char *field = strrchr(type, ' ');
	if (!field)
		return 0;
	const bool pointer = strchr(type, '*');
	const bool length_or_text = strstr(type, "size_t ") || strstr(type, "char ");
	field += strspn(field, " *");
	field[strcspn(field, "[")] = '\0';
	if ((pointer || (wide && !length_or_text && !check->is_system_call)) &&
	    mentions(check->filter, field))
		return fail(err, EPERM, "only root may filter on %s, which can hold an address",
			    field);
	return 0;
}

int filter_check(const struct event *event, const char *filter, const struct caller *caller,
		 struct error *err)
{
	char format[PATH_MAX];

	if (!(event->flags & EVENT_TRACEPOINT))
		return fail(err, EINVAL, "%.100s is not a tracepoint, and takes no filter",
			    event->name);
	if (!is_balanced(filter))
		return fail(err, EINVAL, "the filter's brackets or quotation marks do not pair up");
	if (caller->privileged)
		return 0;
	if (strstr(filter, ".function") || strstr(filter, ".ustring"))
		return fail(err, EPERM, "only root may use .function or .ustring in a filter");
	/* A uprobe's fields describe the caller's own program. */
	if (event->flags & EVENT_PROBE)
		return 0;
	if (!event->detail || (event->flags & EVENT_ROOT_ONLY))
		return fail(err, EPERM, "only root may filter %.100s; name a single tracepoint",
			    event->name);

	const char *tracepoint = event->detail;
	/* These carry kernel log messages, which can contain addresses. */
	if (skip_prefix(tracepoint, "printk/") || skip_prefix(tracepoint, "bpf_trace/"))
		return fail(err, EPERM, "only root may filter the kernel's messages");
	struct field_check check = {
		.filter = filter,
		.is_system_call = skip_prefix(tracepoint, "syscalls/"),
	};
	snprintf(format, sizeof(format), "events/%s/format", tracepoint);
	return tracefs_for_each_line(format, check_field, &check, err);
}

/* System call arguments are in the task's own PID namespace, and 0 is the same in all of them. */
static bool compares_pid(const char *at, size_t length, bool is_system_call)
{
	char field[64];
	uint64_t value;

	snprintf(field, sizeof(field), "%.*s", (int)length, at);
	at += length + strspn(at + length, " \t=!<>&");
	return number_scan(at, 0, &value) && value != 0 &&
	       fnmatch(is_system_call ? "common_pid" : "?(*_)@(pid|ppid|tid|tgid)", field,
		       FNM_EXTMATCH) == 0;
}

bool filter_compares_pid(const struct event *event, const char *filter)
{
	const bool is_system_call = skip_prefix(event->name, "syscalls:");

	for (const char *at = filter; *at;) {
		size_t length = 0;

		while (is_identifier(at[length]))
			length++;
		if (length && compares_pid(at, length, is_system_call))
			return true;
		if ((*at == '"' || *at == '\'') && !(at = strchr(at + 1, *at)))
			break;
		at += length ? length : 1;
	}
	return false;
}

/* The argument of `by`, for a tracepoint with a field of each kind. */
#include "pmc/keyed/keys.h"
#include "pmc/base/sysfs.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static const char format[] = "name: a\nID: 1\nformat:\n"
			     "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
			     "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
			     "\tfield:unsigned int fd;\toffset:24;\tsize:4;\tsigned:0;\n"
			     "\tfield:const char * path;\toffset:32;\tsize:8;\tsigned:0;\n"
			     "\tfield:__data_loc char[] name;\toffset:40;\tsize:4;\tsigned:1;\n\n"
			     "print fmt: \"\"\n";

/* In place of libtracefs's. */
const char *tracefs_tracing_dir(void);
const char *tracefs_tracing_dir(void)
{
	return sysroot();
}

static void check_field(const struct event *event, const char *name)
{
	struct trace_field field;
	struct error err;

	if (event_field(event, name, &field, &err) < 0) {
		if (err.code != EINVAL)
			abort();
		return;
	}
	const unsigned size = field.place.size;
	if (strcmp(field.name, name) != 0 ||
	    (!field_is_text(&field) && size != 1 && size != 2 && size != 4 && size != 8))
		abort();
}

static void check_keys(const char *by, const struct event *event)
{
	struct keys keys;
	struct error err;

	if (keys_parse(&keys, by, event, &err) < 0)
		return;
	if (keys.count > MAX_BY_KEYS || keys.field_count > MAX_KEY_FIELDS)
		abort();
	for (const struct key *key = keys.list; key < keys.list + keys.count; key++) {
		if (!strstr(by, key->text) || (key->kind >= KEY_FIELD) != (*key->field != '\0'))
			abort();
		if (*key->field)
			check_field(event, key->field);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char tracepoint[] = "sched/a";
	static const struct event event = { .flags = EVENT_TRACEPOINT,
					    .detail = tracepoint,
					    .release = free };
	static bool ready;
	char *by = strndup(size ? (const char *)data : "", size);

	if (!ready) {
		sysroot_make();
		sysroot_write("/events/sched/a/format", format, strlen(format));
	}
	ready = true;
	check_keys(by, &event);
	free(by);
	return 0;
}

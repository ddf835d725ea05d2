/* The argument of `by`, and after a newline the format of a tracepoint. */
#include "pmc/base/sysfs.h"
#include "pmc/keyed/keys.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
	static char tracepoints[][16] = { "syscalls/a", "sched/a" };
	static bool ready;
	char *text = strndup(size ? (const char *)data : "", size), *format = text, path[64];
	const char *by = strsep(&format, "\n");
	struct event event = { .flags = EVENT_TRACEPOINT,
			       .detail = tracepoints[size % 2],
			       .release = free };

	if (!ready)
		sysroot_make();
	ready = true;
	snprintf(path, sizeof(path), "/events/%s/format", tracepoints[size % 2]);
	sysroot_write(path, format ?: "", format ? strlen(format) : 0);
	check_keys(by, &event);
	free(text);
	return 0;
}

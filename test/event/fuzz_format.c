/* A line for each of a PMU's files: a format, an alias, its scale, its unit and a cpumask. */

#include "pmc/base/array.h"
#include "pmc/names/names.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const files[] = { "format/field", "events/alias", "events/alias.scale",
					     "events/alias.unit", "cpumask" };
	static bool ready;
	char *text = strndup((const char *)data, size), *rest = text, entry[2048];
	struct error err;

	if (!ready)
		sysroot_make();
	ready = true;
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		snprintf(entry, sizeof(entry), "pmu/%s=%s", files[i],
			 rest ? strsep(&rest, "\n") : "1");
		sysroot_add(entry, "pmu/type=9", NULL);
	}
	struct event *event =
		names_encode("pmu/alias/", &(struct caller){ .privileged = true }, &err);
	if (event &&
	    (!isfinite(event->scale) || event->scale <= 0 || strpbrk(event->unit, " \t\r")))
		abort();
	event_unref(event);
	free(text);
	return 0;
}

/* An event's name, and after a newline a filter for it. What resolves must read back the same. */

#include "pmc/event/filter.h"
#include "pmc/names/syntax.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* No such thread exists, so a uprobe is parsed and then refused before any file is opened. */
static const struct caller user = { .uid = 1234, .gid = 1234, .thread = INT32_MAX };

static void make_machine(void)
{
	setenv("LIBPFM_FORCE_PMU", "spr", 1);
	sysroot_make();
	sysroot_add_core("cpu", 4);
	sysroot_add("cpu/events/slots=umask=4", "software/type=1", "uncore_imc_0/type=20",
		    "uncore_imc_0/cpumask=0", "uncore_imc_0/events/reads=config=3,core=?",
		    "uncore_imc_0/format/core=config1:0-3,8", "uncore_imc_1/type=21", NULL);
}

/*
 * Suggestions are slow, so only one name gets them. A privileged caller would create real probes.
 */
static struct event *encode(const char *name, struct error *err)
{
	if (fnmatch("[uk]probe:*", name, 0) == 0 || fnmatch("[uk]retprobe:*", name, 0) == 0 ||
	    strcmp(name, "nearest:name") == 0)
		return names_encode(name, &user, err);
	if (strcasestr(name, "probe:"))
		return NULL;
	struct event *known = names_lookup(name, err);
	const bool is_known = known;
	event_unref(known);
	return is_known ? names_encode(name, &user, err) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool ready;
	struct error err;
	char *text = strndup((const char *)data, size), *filter = text;
	const char *name = strsep(&filter, "\n");

	if (!ready)
		make_machine();
	ready = true;
	if (!name || names_first_length(name) > strlen(name))
		abort();
	struct event *event = encode(name, &err);
	if (event) {
		struct event *again = names_encode(event->name, &user, &err);

		if (!again || !event_same(event, again) || again->levels)
			abort();
		if (filter)
			filter_check(event, filter, &user, &err);
		event_unref(again);
	}
	event_unref(event);
	free(text);
	return 0;
}

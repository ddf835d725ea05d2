/* The wait events, which BPF programs count. Their samples come through PERF_COUNT_SW_BPF_OUTPUT.
 */

#include "pmc/base/array.h"
#include "pmc/base/syscall.h"
#include "pmc/names/syntax.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static const struct event_listing waits[] = {
	[WAIT_OFF_CPU] = { "off-cpu", "bpf", "ns", "Time that tasks were blocked or asleep",
			   false },
	[WAIT_RUNQUEUE] = { "runqueue-wait", "bpf", "ns",
			    "Time that tasks were runnable, without a CPU", false },
	[WAIT_SYSCALL] = { "syscall-time", "bpf", "ns", "Time that tasks spent in system calls",
			   false },
};

int wait_encode(struct parse_state *parse, struct error *err)
{
	struct event *event = parse->event;

	for (size_t kind = WAIT_OFF_CPU; kind < ARRAY_LEN(waits); kind++) {
		if (strcasecmp(waits[kind].name, parse->stem) != 0)
			continue;
		struct event_part *part = event_add_part(event, "software", PERF_TYPE_SOFTWARE,
							 PERF_COUNT_SW_BPF_OUTPUT, err);
		if (!part)
			return -1;
		part->attr.config1 = kind;
		parse_rename(parse, waits[kind].name);
		snprintf(event->unit, sizeof(event->unit), "%s", waits[kind].unit);
		event->flags |= EVENT_WAIT | EVENT_NO_LEVELS | EVENT_ROOT_ONLY;
		return ENCODED;
	}
	return NO_MATCH;
}

bool event_name_is_wait(const char *name)
{
	for (size_t kind = WAIT_OFF_CPU; kind < ARRAY_LEN(waits); kind++)
		if (skip_prefix(name, waits[kind].name))
			return true;
	return false;
}

int wait_list(event_visitor *visit, void *context, struct error *err)
{
	(void)err;
	for (size_t kind = WAIT_OFF_CPU;
	     geteuid() == 0 && access(KERNEL_BTF, R_OK) == 0 && kind < ARRAY_LEN(waits); kind++)
		visit(&waits[kind], context);
	return 0;
}

/* LiteOS's software events, mapped to the nearest Linux events. */

#include "pmc/base/array.h"
#include "pmc/names/syntax.h"
#include "pmc/names/unknown.h"

static const struct liteos_event {
	const char *name, *linux_name, *filter, *description;
} liteos_events[] = {
	{ "task switch", "context-switches", NULL, "Switches from one task to another" },
	{ "irq response", "irq:irq_handler_entry", NULL, "Calls of a device's interrupt handler" },
	{ "mem alloc", "kmem:kmalloc", NULL, "Allocations from the kernel's heap" },
	/* 33, LCB_F_MUTEX | LCB_F_SPIN, starts a wait. Sleeping fires again without SPIN. */
	{ "mux pend", "lock:contention_begin", "flags == 33", "Waits on a kernel mutex" },
};

int liteos_encode(struct parse_state *parse, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(liteos_events); i++) {
		const struct liteos_event *row = &liteos_events[i];

		if (!names_same_words(parse->stem, row->name))
			continue;
		parse_rename(parse, row->name);
		parse->event->filter = row->filter;
		return parse_redirect(parse, row->linux_name, err);
	}
	return NO_MATCH;
}

int liteos_list(event_visitor *visit, void *context, struct error *err)
{
	(void)err;
	for (size_t i = 0; i < ARRAY_LEN(liteos_events); i++)
		visit(&(struct event_listing){ .name = liteos_events[i].name,
					       .source = "liteos",
					       .description = liteos_events[i].description },
		      context);
	return 0;
}

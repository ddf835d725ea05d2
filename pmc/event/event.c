#include "pmc/event/event.h"

#include "pmc/base/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct event *event_create(const char *name, struct error *err)
{
	const size_t length = strlen(name);

	if (length > MAX_EVENT_NAME) {
		error_set(err, E2BIG, "an event name is at most %d bytes", MAX_EVENT_NAME);
		return NULL;
	}
	struct event *event = allocate(sizeof(*event), err);
	if (!event)
		return NULL;
	memcpy(event->name, name, length + 1);
	event->references = 1;
	event->scale = 1;
	return event;
}

struct event_part *event_add_part(struct event *event, const char *pmu, uint32_t type,
				  uint64_t config, struct error *err)
{
	if (!ARRAY_GROW(event->parts, event->part_count)) {
		(void)fail_memory(err);
		return NULL;
	}
	struct event_part *part = memset(&event->parts[event->part_count++], 0, sizeof(*part));
	snprintf(part->pmu, sizeof(part->pmu), "%s", pmu);
	part->attr.type = type;
	part->attr.config = config;
	return part;
}

void event_add_warning(struct event *event, const char *warning)
{
	const char *earlier = event->warning ? event->warning : "";
	char joined[sizeof(event->warnings)];

	if (strstr(earlier, warning))
		return;
	snprintf(joined, sizeof(joined), "%s%s%s", earlier, *earlier ? "; " : "", warning);
	event->warning = memcpy(event->warnings, joined, sizeof(joined));
}

struct event *event_ref(struct event *event)
{
	if (event)
		event->references++;
	return event;
}

void event_unref(struct event *event)
{
	if (!event || --event->references > 0)
		return;
	if (event->release)
		event->release(event->detail);
	free(event->label);
	free(event->parts);
	free(event);
}

bool event_same(const struct event *a, const struct event *b)
{
	if (!a || !b || a == b)
		return a == b;
	if (a->part_count != b->part_count || !same_text(a->filter, b->filter) ||
	    (a->flags ^ b->flags) & EVENT_BEST_PRECISION)
		return false;
	for (size_t i = 0; i < a->part_count; i++)
		if (memcmp(&a->parts[i].attr, &b->parts[i].attr, sizeof(a->parts[i].attr)) != 0)
			return false;
	return a->part_count > 0 || strcmp(a->name, b->name) == 0;
}

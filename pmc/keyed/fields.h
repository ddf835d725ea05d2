#pragma once

/* The fields of a tracepoint or a wait, which `by` and `sum` can name. */

#include "pmc/config.h"
#include "pmc/keyed/layout.h"

struct trace_field {
	char name[MAX_FIELD_NAME + 1];
	struct field_place place;
	bool may_hold_address; /* of the kernel */
};

/* "SYSTEM/NAME", or NULL unless the event is a single static tracepoint. */
static inline const char *event_tracepoint(const struct event *event)
{
	return event->flags & EVENT_TRACEPOINT && event->release == free ? event->detail : NULL;
}

static inline bool field_is_text(const struct trace_field *field)
{
	return field->place.kind >= FIELD_CHARS;
}

/* Fails with EINVAL, and lists the event's fields, if it has none of that name. */
int event_field(const struct event *event, const char *name, struct trace_field *field,
		struct error *err);
/* Appends " .NAME" for each field. */
int event_list_fields(const struct event *event, struct text *out, struct error *err);

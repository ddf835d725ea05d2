/* Saves events as they were resolved, since a name may hold a path that is gone or was a user's. */

#include "pmc/base/name_pool.h"
#include "pmc/event/dynamic.h"

enum event_detail {
	DETAIL_NONE,
	DETAIL_STRING,
	DETAIL_PROBES,
};

static void transfer_static_string(struct state_io *io, const char **string)
{
	static struct name_pool pool;
	char *copy = (char *)*string;

	state_string(io, &copy);
	if (!io->loading || !copy)
		return;
	*string = name_pool_add(&pool, copy);
	state_require_memory(*string);
	free(copy);
}

static void transfer_detail(struct state_io *io, struct event *event)
{
	enum event_detail detail = !event->release	    ? DETAIL_NONE
				   : event->release == free ? DETAIL_STRING
							    : DETAIL_PROBES;
	char *string = event->detail;

	STATE(io, detail);
	if (detail == DETAIL_PROBES)
		dynamic_transfer_parts(io, event);
	if (detail != DETAIL_STRING)
		return;
	state_string(io, &string);
	if (io->loading) {
		event->detail = string;
		event->release = free;
	}
}

static void transfer_fields(struct state_io *io, struct event *event)
{
	STATE_CHARS(io, event->name);
	STATE_CHARS(io, event->unit);
	state_string(io, &event->label);
	state_bytes(io, &event->scale, sizeof(event->scale));
	STATE(io, event->flags, event->levels);
	transfer_static_string(io, &event->filter);
	transfer_static_string(io, &event->warning);
	STATE_ARRAY(io, event->parts, event->part_count);
	for (size_t i = 0; i < event->part_count; i++) {
		struct event_part *part = &event->parts[i];

		STATE_CHARS(io, part->pmu);
		state_sparse(io, &part->attr, sizeof(part->attr));
		state_sparse(io, &part->cpus, sizeof(part->cpus));
		STATE(io, part->leader_config, part->per_package, part->uses_ibs);
	}
	transfer_detail(io, event);
}

void event_transfer(struct state_io *io, struct event **event)
{
	if (STATE_OBJECT(io, *event))
		transfer_fields(io, *event);
	if (io->loading)
		event_ref(*event);
}

void event_part_transfer(struct state_io *io, const struct event *event,
			 const struct event_part **part)
{
	const size_t number = state_number(io, *part ? (size_t)(*part - event->parts) + 1 : 0);

	if (io->loading)
		*part = number > 0 && number <= event->part_count ? &event->parts[number - 1]
								  : NULL;
}

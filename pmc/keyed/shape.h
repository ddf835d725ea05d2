#pragma once

/* Turns a bank's configuration into the constants of its programs. */

#include "pmc/keyed/keyer.h"
#include "pmc/keyed/keys.h"

struct slot_inputs {
	unsigned first, count; /* no inputs means that the keyer does not count for the slot */
	unsigned column;
	bool is_wait;
};

struct keyed_layout {
	struct shape shape;
	struct keys keys;
	unsigned words[MAX_BY_KEYS]; /* where each key starts in a row's key */
	struct trace_field
		fields[MAX_BY_KEYS]; /* of the first slot, for the keys that are fields */
	struct slot_inputs slots[MAX_SLOTS];
	uint64_t tracepoints[MAX_INPUTS]; /* the ids, for INPUT_HITS */
};

/* `layout` must be zeroed. */
int layout_make(struct keyed_layout *layout, const struct keyer_request *request,
		struct error *err);

void layout_transfer(struct state_io *io, struct keyed_layout *layout, const char *by);

static inline bool shape_names_tasks(const struct shape *shape)
{
	return shape->pid_at != NOT_IN_KEY || shape->tid_at != NOT_IN_KEY;
}

static inline bool shape_uses_cgroups(const struct shape *shape)
{
	return shape->of_cgroup || shape->cgroup_at != NOT_IN_KEY;
}

#pragma once

/*
 * A GPU counter's own record in the state. The kernel does not keep such a count, and the threads
 * that advance it cannot take the bank's lock, so the bank's record holds only this one's id.
 */

#include "gpu/card/meter.h"

#include <sys/queue.h>

struct counter_progress {
	struct reading reading;
	uint64_t accounted_ns; /* `reading` covers the time until this */
	bool running;
	/* The rest is a meter's. */
	bool has_baseline;
	uint64_t baseline, watched_ns;
	struct meter_memory kept;
};

struct counter_record {
	/* Called just before a pause and just after one, on the main thread. Must not block. */
	void (*catch_up)(struct counter_record *record);
	uint64_t id;
	/* A copy, since a thread that is stuck in the driver may go on at any time. */
	struct counter_progress saved;
	LIST_ENTRY(counter_record) link;
};

/* For a new counter. */
void record_create(struct counter_record *record);
/* For a source's `transfer`. Returns false if the record to be loaded was lost. */
bool record_transfer(struct state_io *io, struct counter_record *record);
/* Call before a count is shown, and before a descriptor in `kept` is closed. Waits out a pause. */
void record_update(struct counter_record *record, const struct counter_progress *progress);
/* Clears `has_baseline`, and returns the reading. */
struct reading record_drop_baseline(struct counter_record *record);
/* Later updates do nothing. */
void record_drop(struct counter_record *record);

/* These need the workers and the timers to be paused, or not yet started. */
void records_catch_up(void);
void records_set_paused(bool paused);
void records_save(void);

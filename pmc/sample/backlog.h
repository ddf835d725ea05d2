#pragma once

/*
 * Samples on their way to a log. One whose unwinding needs something that the keeper is still
 * reading waits here with its stack, and later ones wait behind it. Hold the recorder's lock.
 */

#include "pmc/sample/decode.h"
#include "pmc/sample/recorder.h"

struct sample_backlog {
	char *entries; /* from secret_map; NULL while none waits */
	size_t size, head, tail;
	uint64_t added, removed; /* how many so far */
	uint64_t oldest_ns;	 /* of those that wait */
};

/* Where one ring's samples go. */
struct destination {
	struct sample_log *log; /* NULL without memory */
	uint64_t max_bytes;
	struct sample_totals *totals;
};

/* Counts a sample in the totals at once, and stores it now or later. `stack` may be NULL. */
void backlog_add(struct recorder *recorder, const struct destination *destination,
		 union sample_buffer *buffer, const struct user_stack *stack);
/* Unwinds a stack as far as the rules that are at hand allow. */
void backlog_unwind_now(struct recorder *recorder, struct sample *sample,
			const struct user_stack *stack);
void backlog_add_loss(struct recorder *recorder, const struct destination *destination,
		      uint64_t count, uint64_t time_ns);
/* Stores the entries that are complete. The first `forced` ever added are stored even if not. */
void backlog_flush(struct recorder *recorder, uint64_t forced);
/* Sends the samples for a log to another, or for NULL forgets them. */
void backlog_redirect(struct recorder *recorder, const struct sample_log *log,
		      struct sample_log *to);

/* Memory for stacks, which stays out of core dumps, and out of swap if it may be locked. Or NULL.
 */
void *secret_map(size_t size);

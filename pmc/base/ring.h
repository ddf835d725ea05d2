#pragma once

/* A kernel ring buffer on one CPU. If an idle event owns it, its writers can come and go. */

#include "pmc/base/error.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct ring {
	struct perf_event_mmap_page *page; /* NULL until it is opened */
	int fd;
	uint64_t size;
	uint64_t head, tail; /* what is left of the current batch */
};

/* Room for any record, for one that wraps around. */
struct ring_scratch {
	uint64_t words[(UINT16_MAX + 1) / 8];
};

/* An event that counts nothing, is disabled, and has the clock that rings demand. */
struct perf_event_attr ring_idle_event(void);
/* `pid` is any that the daemon may watch. `fd` wakes after each `wake_bytes`. */
int ring_open(struct ring *ring, struct perf_event_attr attr, pid_t pid, int cpu, uint64_t size,
	      uint32_t wake_bytes, struct error *err);
void ring_close(struct ring *ring);
/* Makes an event on the same CPU write here. */
int ring_attach(const struct ring *ring, int fd, struct error *err);

/* Takes what has been written so far as a batch. */
void ring_begin(struct ring *ring);
/* The batch's next record, or NULL. */
const struct perf_event_header *ring_next(struct ring *ring, struct ring_scratch *scratch);
/* The last word of that record, which is the time of all but samples; NEVER if there is none. */
uint64_t ring_next_time(const struct ring *ring);
/* Gives the room back. Returns whether the ring got so full that records may have been lost. */
bool ring_end(struct ring *ring);

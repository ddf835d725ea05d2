#pragma once

/* A perf_event ring buffer on one CPU. If a dummy event owns it, it outlives its writers. */

#include "pmc/base/state.h"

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

/* Holds a copy of a record that wraps around the end of the ring. */
struct ring_scratch {
	uint64_t words[(UINT16_MAX + 1) / 8];
};

/* A disabled PERF_COUNT_SW_DUMMY on CLOCK_MONOTONIC. A ring's writers must share its clock. */
struct perf_event_attr ring_dummy_attr(void);
/* `pid` is -1 or any task that the daemon may open. `ring->fd` wakes every `wake_bytes`. */
int ring_open(struct ring *ring, struct perf_event_attr attr, pid_t pid, int cpu, uint64_t size,
	      uint32_t wake_bytes, struct error *err);
void ring_close(struct ring *ring);
/* Loading maps it again. Reading goes on from data_tail. */
void ring_transfer(struct state_io *io, struct ring *ring);
/* Redirects an event on the same CPU to this ring, with PERF_EVENT_IOC_SET_OUTPUT. */
int ring_attach(const struct ring *ring, int fd, struct error *err);

/* The bytes that the kernel has written since the last record that was read. */
uint64_t ring_unread(const struct ring *ring);
/* Starts a batch, of the records up to data_head. */
void ring_begin(struct ring *ring);
/* The batch's next record, or NULL. */
const struct perf_event_header *ring_next(struct ring *ring, struct ring_scratch *scratch);
/* The next record's last word, its sample_id time unless it is a sample. NEVER at the end. */
uint64_t ring_next_time(const struct ring *ring);
/* The same for samples that start with IP, TID and TIME. Any other record gives 0. */
uint64_t ring_next_sample_time(const struct ring *ring);
/* Advances data_tail. Returns whether the ring got so full that records may have been lost. */
bool ring_end(struct ring *ring);

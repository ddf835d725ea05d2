#include "pmc/base/ring.h"

#include "pmc/base/clock.h"
#include "pmc/base/syscall.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	LARGEST_RECORD = 16 << 10 /* a path, or a stack of 2000 frames */
};

static size_t mapped_size(uint64_t size)
{
	return size + (size_t)getpagesize();
}

struct perf_event_attr ring_dummy_attr(void)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = 1,
					 .exclude_kernel = 1,
					 .use_clockid = 1,
					 .clockid = CLOCK_MONOTONIC };
}

static int map(struct ring *ring, int fd, uint64_t size, struct error *err)
{
	struct perf_event_mmap_page *page =
		mmap(NULL, mapped_size(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return fail_errno(err,
				  "cannot lock memory for samples; raise the daemon's `ulimit -l` "
				  "or kernel.perf_event_mlock_kb");
	if (state_hold_mapping)
		state_hold_mapping(fd, mapped_size(size));
	*ring = (struct ring){ page, fd, size, page->data_tail, page->data_tail };
	return 0;
}

int ring_open(struct ring *ring, struct perf_event_attr attr, pid_t pid, int cpu, uint64_t size,
	      uint32_t wake_bytes, struct error *err)
{
	attr.watermark = 1;
	attr.wakeup_watermark = wake_bytes;
	const int fd = perf_open(&attr, pid, cpu, -1, 0);
	if (fd < 0)
		return fail_errno(err, "cannot open a sample buffer on CPU %d", cpu);
	if (map(ring, fd, size, err) == 0)
		return 0;
	close(fd);
	return -1;
}

void ring_close(struct ring *ring)
{
	if (!ring->page)
		return;
	if (state_hold_mapping)
		state_hold_mapping(ring->fd, 0);
	munmap(ring->page, mapped_size(ring->size));
	state_close(ring->fd);
	*ring = (struct ring){ 0 };
}

void ring_transfer(struct state_io *io, struct ring *ring)
{
	uint64_t size = ring->page ? ring->size : 0;
	struct error err;

	STATE(io, size);
	if (size == 0)
		return;
	state_fd(io, &ring->fd);
	if (io->loading && map(ring, ring->fd, size, &err) < 0)
		state_refuse(&err);
}

int ring_attach(const struct ring *ring, int fd, struct error *err)
{
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return fail_errno(err, "cannot give the event a sample buffer");
	return 0;
}

uint64_t ring_unread(const struct ring *ring)
{
	if (!ring->page)
		return 0;
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) - ring->tail;
}

void ring_begin(struct ring *ring)
{
	if (ring->page)
		ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static const void *at(const struct ring *ring, uint64_t position)
{
	return (const char *)ring->page + ring->page->data_offset + (position & (ring->size - 1));
}

const struct perf_event_header *ring_next(struct ring *ring, struct ring_scratch *scratch)
{
	if (ring->tail == ring->head)
		return NULL;

	const struct perf_event_header *record = at(ring, ring->tail);
	const size_t before_end = ring->size - (ring->tail & (ring->size - 1));

	ring->tail += record->size;
	if (record->size <= before_end)
		return record;
	memcpy(scratch, record, before_end);
	memcpy((char *)scratch + before_end, at(ring, 0), record->size - before_end);
	return (const void *)scratch;
}

uint64_t ring_next_time(const struct ring *ring)
{
	if (ring->tail == ring->head)
		return NEVER;

	const struct perf_event_header *record = at(ring, ring->tail);
	return *(const uint64_t *)at(ring, ring->tail + record->size - sizeof(uint64_t));
}

uint64_t ring_next_sample_time(const struct ring *ring)
{
	if (ring->tail == ring->head)
		return NEVER;

	const struct perf_event_header *record = at(ring, ring->tail);
	return record->type == PERF_RECORD_SAMPLE ? *(const uint64_t *)at(ring, ring->tail + 24)
						  : 0;
}

bool ring_end(struct ring *ring)
{
	if (!ring->page || ring->page->data_tail == ring->tail)
		return false;

	const uint64_t old_tail =
		__atomic_exchange_n(&ring->page->data_tail, ring->tail, __ATOMIC_SEQ_CST);
	const uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_SEQ_CST);
	return head - old_tail + LARGEST_RECORD > ring->size;
}

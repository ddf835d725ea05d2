#include "pmc/target/task_events.h"

#include "pmc/base/clock.h"
#include "pmc/base/cpuset.h"
#include "pmc/base/ring.h"
#include "pmc/base/syscall.h"

#include <stdlib.h>
#include <unistd.h>

enum {
	LARGEST_RING_BYTES = 512 << 10,
	SMALLEST_RING_BYTES = 64 << 10, /* fits kernel.perf_event_mlock_kb beside a sampler's */
	ALL_RINGS_BYTES = 16 << 20,
};

struct task_record {
	struct perf_event_header header;
	pid_t pid, second, tid,
		/* `second` is the tid in COMM and MMAP records, and the ppid in FORK and EXIT. */
		parent_tid;
};

static struct ring *rings; /* by CPU */
static int cpu_limit;
static uint64_t ring_bytes;
static bool global;
static int (*watch_ring)(int fd);

static struct perf_event_attr task_attr(void)
{
	struct perf_event_attr attr = ring_dummy_attr();

	attr.disabled = 0;
	attr.comm = attr.comm_exec = attr.task = attr.sample_id_all = 1;
	attr.sample_type = PERF_SAMPLE_TIME;
	return attr;
}

static void transfer_rings(struct state_io *io, void *unused)
{
	struct error err;

	(void)unused;
	STATE(io, ring_bytes, global);
	STATE_ARRAY(io, rings, cpu_limit);
	for (int cpu = 0; cpu < cpu_limit; cpu++) {
		ring_transfer(io, &rings[cpu]);
		if (io->loading && rings[cpu].page && watch_ring(rings[cpu].fd) < 0 &&
		    fail_errno(&err, "cannot watch for forks"))
			state_refuse(&err);
	}
}

void task_events_save(void)
{
	if (rings)
		state_save(RECORD_TASK_EVENTS, 0, transfer_rings, NULL);
}

void task_events_adopt(int (*watch)(int fd))
{
	watch_ring = watch;
	state_load(RECORD_TASK_EVENTS, 0, transfer_rings, NULL);
}

/* An offline CPU fails with ENODEV, and gets its ring when it comes online. */
static int open_rings(struct error *err)
{
	for (int cpu = 0; cpu < cpu_limit; cpu++) {
		struct ring *ring = &rings[cpu];

		if (ring->page)
			continue;
		if (ring_open(ring, global ? task_attr() : ring_dummy_attr(),
			      global ? -1 : getpid(), cpu, ring_bytes, (uint32_t)(ring_bytes / 8),
			      err) < 0) {
			if (err->code != ENODEV && err->code != EINVAL)
				return -1;
		} else if (watch_ring(ring->fd) < 0) {
			return fail_errno(err, "cannot watch for forks");
		}
	}
	return 0;
}

int task_events_open(int (*watch)(int fd), struct error *err)
{
	struct cpuset present;

	if (cpuset_present(&present, err) < 0)
		return -1;
	cpuset_for_each(cpu, &present)
		cpu_limit = cpu + 1;
	if (!(rings = allocate((size_t)cpu_limit * sizeof(*rings), err)))
		return -1;
	watch_ring = watch;
	global = true;
	ring_bytes = LARGEST_RING_BYTES;
	while (ring_bytes > SMALLEST_RING_BYTES &&
	       (geteuid() != 0 || ring_bytes * cpuset_count(&present) > ALL_RINGS_BYTES))
		ring_bytes /= 2;
	int result = open_rings(err);
	if (result < 0 && err->code == EACCES) {
		global = false;
		ring_bytes = SMALLEST_RING_BYTES;
		result = open_rings(err);
	}
	if (result < 0)
		task_events_close();
	task_events_save();
	return result;
}

void task_events_close(void)
{
	state_drop(RECORD_TASK_EVENTS, 0);
	for (int cpu = 0; cpu < cpu_limit; cpu++)
		ring_close(&rings[cpu]);
	free(rings);
	rings = NULL;
	cpu_limit = 0;
}

bool task_events_are_global(void)
{
	return global;
}

int task_events_follow(pid_t tid, int cpu)
{
	struct perf_event_attr attr = task_attr();
	struct error ignored;

	attr.inherit = attr.mmap = 1;
	const int fd = cpu < cpu_limit && rings[cpu].page ? perf_open(&attr, tid, cpu, -1, 0) : -1;
	if (fd < 0 || ring_attach(&rings[cpu], fd, &ignored) == 0)
		return fd;
	close(fd);
	return -1;
}

/* A per-CPU event does not recover from its CPU going offline, but a per-task event does. */
void task_events_follow_cpus(int lost_cpu)
{
	struct error ignored;

	state_hold_closes();
	for (int cpu = 0; global && cpu < cpu_limit; cpu++)
		if (lost_cpu == ALL_CPUS || lost_cpu == cpu)
			ring_close(&rings[cpu]);
	open_rings(&ignored);
	task_events_save();
	state_release_closes(NULL);
}

static void decode(const struct task_record *record, uint64_t time_ns,
		   void (*visit)(const struct task_event *event))
{
	const uint32_t type = record->header.type;
	struct task_event event = { TASK_MMAP, record->pid, record->second, .time_ns = time_ns };

	if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT)
		event = (struct task_event){ type == PERF_RECORD_FORK ? TASK_FORK : TASK_EXIT,
					     record->pid,
					     record->tid,
					     record->parent_tid,
					     record->second,
					     time_ns };
	else if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		event.kind = TASK_EXEC;
	else if (type != PERF_RECORD_MMAP)
		return;
	visit(&event);
}

static struct ring *earliest_ring(uint64_t until_ns)
{
	struct ring *earliest = NULL;

	for (struct ring *ring = rings; ring < rings + cpu_limit; ring++) {
		const uint64_t time_ns = ring_next_time(ring);

		if (time_ns < until_ns) {
			earliest = ring;
			until_ns = time_ns;
		}
	}
	return earliest;
}

/* Records newer than the ring heads wait for the next call, to keep the order across CPUs. */
void task_events_drain(void (*visit)(const struct task_event *event), void (*commit)(void))
{
	static struct ring_scratch scratch;
	const uint64_t now_ns = clock_now_ns();
	bool lost = false;

	for (int cpu = 0; cpu < cpu_limit; cpu++)
		ring_begin(&rings[cpu]);
	for (struct ring *ring; (ring = earliest_ring(now_ns));) {
		const uint64_t time_ns = ring_next_time(ring);

		decode((const void *)ring_next(ring, &scratch), time_ns, visit);
	}
	commit();
	for (int cpu = 0; cpu < cpu_limit; cpu++)
		lost |= ring_end(&rings[cpu]);
	if (lost)
		visit(&(struct task_event){ TASK_LOST, .time_ns = now_ns });
}

#include "pmc/sample/waits.h"

#include "pmc/sample/state.h"
#include "pmc/sample/wait_record.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
	MIN_STALE_THREADS = 1024
};

/* The stack's arrays follow, and then the sample. */
struct open_wait {
	size_t size;
	uint64_t left_ns;
	bool unwinds;
	struct user_stack stack;
};

static struct sample *sample_of(struct open_wait *wait)
{
	return (struct sample *)(void *)((char *)(wait + 1) + user_stack_extra(&wait->stack));
}

static void forget(struct open_waits *waits, struct open_wait **entry)
{
	struct open_wait *wait = entry ? *entry : NULL;

	if (!wait)
		return;
	*entry = NULL;
	waits->count--;
	waits->bytes -= wait->size;
	if (wait->unwinds)
		munmap(wait, wait->size);
	else
		free(wait);
}

/* A pairmap cannot remove a thread, so it is rebuilt once most of them have no wait. */
static void drop_stale_threads(struct open_waits *waits)
{
	struct pairmap kept = PAIRMAP_OF(struct open_wait *);
	struct open_wait **entry, **copy;

	if (waits->by_thread.value_size &&
	    waits->by_thread.count < 2 * waits->count + MIN_STALE_THREADS)
		return;
	for (size_t i = 0; (entry = pairmap_next(&waits->by_thread, &i));) {
		if (*entry && (copy = pairmap_add(&kept, (uint64_t)sample_of(*entry)->tid, 0)))
			*copy = *entry;
		else
			forget(waits, entry);
	}
	pairmap_clear(&waits->by_thread);
	waits->by_thread = kept;
}

/* Without room, the wait will have no stack. */
static void hold(struct open_waits *waits, uint64_t left_ns, const struct sample *sample,
		 const struct user_stack *stack)
{
	const size_t size = sizeof(struct open_wait) + sample_size(sample->depth) +
			    (stack ? user_stack_extra(stack) : 0);

	drop_stale_threads(waits);
	struct open_wait **entry = pairmap_add(&waits->by_thread, (uint64_t)sample->tid, 0);
	forget(waits, entry);
	if (!entry || waits->bytes + size > ROOT_UNWIND_BYTES ||
	    !(*entry = stack ? secret_map(size) : malloc(size)))
		return;
	struct open_wait *wait = *entry;
	waits->count++;
	waits->bytes += size;
	*wait = (struct open_wait){ size, left_ns, .unwinds = stack };
	if (stack)
		user_stack_copy(&wait->stack, stack);
	memcpy(sample_of(wait), sample, sample_size(sample->depth));
}

/* A wait that is longer than a sample's period can be, about an hour, becomes several samples. */
static void store(struct recorder *recorder, const struct destination *destination,
		  const struct sample *model, const struct user_stack *stack,
		  const struct wait_record *wait, uint64_t time_ns)
{
	union sample_buffer buffer;

	tracker_ensure_process(&recorder->tracker, (pid_t)wait->pid);
	for (uint64_t left_ns = wait->ns; left_ns; left_ns -= MIN(left_ns, MAX_PERIOD)) {
		memcpy(&buffer, model, sample_size(model->depth));
		buffer.sample.time_ns = time_ns;
		buffer.sample.period = MIN(left_ns, MAX_PERIOD) & MAX_PERIOD;
		backlog_add(recorder, destination, &buffer, stack);
	}
}

/* At the return from a system call, the kernel's frames are only those of its exit code. */
static void keep_user_frames(struct sample *sample, bool unwinds)
{
	const unsigned dropped = sample->kernel_depth;

	if (sample->depth == dropped && !unwinds)
		return;
	memmove(sample->frames, sample->frames + dropped,
		(sample->depth - dropped) * sizeof(*sample->frames));
	sample->depth = (sample->depth - dropped) & MAX_DEPTH;
	sample->kernel_depth = 0;
}

void waits_add(struct open_waits *waits, struct recorder *recorder,
	       const struct destination *destination, const struct perf_event_header *record,
	       const struct perf_event_attr *attr)
{
	union sample_buffer buffer;
	struct sample *sample = &buffer.sample;
	struct user_stack stack;
	struct wait_record wait;
	const bool unwinds = decode_sample(&buffer, &stack, record, attr);

	memcpy(&wait, decode_raw(record, attr), sizeof(wait));
	if (wait.phase != WAIT_END && destination->max_bytes)
		sample->cgroup = cgroup_names_find(&recorder->tracker.history->cgroups,
						   decode_cgroup(record, attr), sample->tid,
						   recorder_target(recorder));
	if (wait.phase == WAIT_START) {
		tracker_ensure_process(&recorder->tracker, sample->pid);
		hold(waits, wait.left_ns, sample, unwinds ? &stack : NULL);
		return;
	}
	if (wait.phase == WAIT_WHOLE) {
		keep_user_frames(sample, unwinds);
		store(recorder, destination, sample, unwinds ? &stack : NULL, &wait,
		      sample->time_ns);
		return;
	}
	struct open_wait **entry = pairmap_find(&waits->by_thread, wait.tid, 0);
	struct open_wait *start =
		entry && *entry && (*entry)->left_ns == wait.left_ns ? *entry : NULL;
	/* A wait whose start was not sampled keeps its weight, under a frame without an address. */
	*sample = (struct sample){ sample->time_ns, SHORT_ID((pid_t)wait.pid),
				   SHORT_ID((pid_t)wait.tid), .depth = 1 };
	sample->frames[0] = 0;
	store(recorder, destination, start ? sample_of(start) : sample,
	      start && start->unwinds ? &start->stack : NULL, &wait, sample->time_ns);
	forget(waits, entry);
}

void waits_transfer(struct state_io *io, struct open_waits *waits, struct recorder *recorder)
{
	union sample_buffer buffer = { 0 };
	struct open_wait **entry;
	size_t count = waits->count;

	STATE(io, count);
	for (size_t i = 0; io->loading && i < count; i++) {
		const uint64_t left_ns = state_number(io, 0);

		sample_transfer(io, &buffer.sample);
		hold(waits, left_ns, &buffer.sample, NULL);
	}
	for (size_t i = 0; !io->loading && (entry = pairmap_next(&waits->by_thread, &i));) {
		if (!*entry)
			continue;
		memcpy(&buffer, sample_of(*entry), sample_size(sample_of(*entry)->depth));
		if ((*entry)->unwinds)
			backlog_unwind_now(recorder, &buffer.sample, &(*entry)->stack);
		state_number(io, (*entry)->left_ns);
		sample_transfer(io, &buffer.sample);
	}
}

void waits_free(struct open_waits *waits)
{
	struct open_wait **entry;

	for (size_t i = 0; (entry = pairmap_next(&waits->by_thread, &i));)
		forget(waits, entry);
	pairmap_clear(&waits->by_thread);
}

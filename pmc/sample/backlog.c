#include "pmc/sample/backlog.h"

#include "pmc/base/clock.h"
#include "pmc/sample/state.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* The sample follows, and then if it `waits`, a copy of its stack. */
struct backlog_entry {
	size_t size;
	struct destination destination; /* without a log if it was dropped */
	space_id space;
	bool waits, was_unwound;
	uint64_t missing; /* the address whose code it last lacked */
};

struct code_search {
	struct recorder *recorder;
	const struct sample *sample;
	space_id space;
	struct map_range range; /* of the last frame */
	uint64_t address;	/* the same */
};

void *secret_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTDUMP);
	madvise(memory, size, MADV_NOHUGEPAGE);
	mlock2(memory, size, MLOCK_ONFAULT);
	return memory;
}

static struct code_info find_code(uint64_t address, void *context)
{
	struct code_search *search = context;
	struct recorder *recorder = search->recorder;
	struct map_range *range = &search->range;

	search->address = address;
	if (search->space && (address < range->start || address >= range->end))
		*range = replay_find(recorder->tracker.replay, search->space, address);
	if (!range->mapping)
		return (struct code_info){ .state = CODE_UNMAPPED };

	const struct mapping *mapping = range->mapping;
	const struct dso *dso = mapping->dso;
	struct code_info code = { CODE_KNOWN, NULL,	 range->start,
				  range->end, dso->kept, .in_vdso = dso->kind == DSO_VDSO };

	if (!code.binary) {
		keeper_note_range(recorder, range, search->sample);
		if (dso->kind == DSO_FILE || dso->kind == DSO_VDSO)
			code.state =
				dso->is_queued && !dso->attempts ? CODE_PENDING : CODE_UNREADABLE;
	} else if (!binary_address(code.binary, address - mapping->start + mapping->offset,
				   &code.address)) {
		code.binary = NULL;
	} else if (code.binary->frames_size) {
		rule_cache_find(&recorder->keeper.rules, dso, &code);
	}
	return code;
}

static bool unwind_in(struct recorder *recorder, space_id space, struct sample *sample,
		      const struct user_stack *stack, uint64_t *missing)
{
	struct code_search search = { recorder, sample, .space = space };
	const bool is_complete = unwind(sample, stack, find_code, &search);

	*missing = is_complete ? 0 : search.address;
	return is_complete;
}

void backlog_unwind_now(struct recorder *recorder, struct sample *sample,
			const struct user_stack *stack)
{
	unwind_in(recorder, tracker_space(&recorder->tracker, sample->pid, sample->time_ns), sample,
		  stack, &(uint64_t){ 0 });
}

/* A loss is dated no later than the samples that wait, or the log would move them to its time. */
void backlog_add_loss(struct recorder *recorder, const struct destination *destination,
		      uint64_t count, uint64_t time_ns)
{
	const struct sample_backlog *backlog = &recorder->backlog;

	destination->totals->lost += count;
	if (destination->log)
		sample_log_lose(destination->log, count,
				backlog->entries ? MIN(time_ns, backlog->oldest_ns) : time_ns);
}

static void store(struct recorder *recorder, const struct destination *destination,
		  const struct sample *sample, bool was_unwound)
{
	struct sample_totals *totals = destination->totals;

	if (!destination->log ||
	    !sample_log_add(destination->log, sample, destination->max_bytes)) {
		totals->samples--;
		totals->events -= sample->period;
		backlog_add_loss(recorder, destination, 1, sample->time_ns);
	} else if (was_unwound) {
		totals->unwound++;
		totals->truncated += sample_is_truncated(sample);
	} else {
		keeper_note_sample(recorder, sample);
	}
}

static struct backlog_entry *entry_at(const struct sample_backlog *backlog, size_t offset)
{
	return (struct backlog_entry *)(void *)(backlog->entries + offset);
}

static struct sample *sample_of(struct backlog_entry *entry)
{
	return (struct sample *)(entry + 1);
}

static struct user_stack *stack_of(struct backlog_entry *entry)
{
	return (struct user_stack *)(sample_of(entry)->frames + sample_of(entry)->depth);
}

/* Copies the entry's sample. Returns whether it is complete. */
static bool resume(struct recorder *recorder, struct backlog_entry *entry, struct sample *sample)
{
	memcpy(sample, sample_of(entry), sample_size(sample_of(entry)->depth));
	if (!entry->waits)
		return true;
	user_stack_moved(stack_of(entry));
	return unwind_in(recorder, entry->space, sample, stack_of(entry), &entry->missing);
}

/* One lookup, which spares most entries a walk each time that the keeper has read something. */
static bool is_blocked(struct recorder *recorder, struct backlog_entry *entry)
{
	struct code_search search = { recorder, sample_of(entry), .space = entry->space };

	return entry->missing && find_code(entry->missing, &search).state == CODE_PENDING;
}

/* Stores the first entry, unless it must still wait. */
static bool store_first(struct recorder *recorder, bool forced)
{
	struct sample_backlog *backlog = &recorder->backlog;
	struct backlog_entry *entry = entry_at(backlog, backlog->head);
	union sample_buffer buffer;

	if (entry->destination.log) {
		if (!resume(recorder, entry, &buffer.sample) && !forced &&
		    clock_now_ns() < buffer.sample.time_ns + MAX_UNWIND_WAIT_S * NS_PER_S)
			return false;
		entry->destination.totals->waiting -= entry->was_unwound;
		store(recorder, &entry->destination, &buffer.sample, entry->was_unwound);
		recorder_changed(recorder);
	}
	backlog->head += entry->size;
	backlog->removed++;
	return true;
}

/* Those behind the first are tried too, so that what they lack is read in the same batch. */
void backlog_flush(struct recorder *recorder, uint64_t forced)
{
	struct sample_backlog *backlog = &recorder->backlog;
	union sample_buffer buffer;

	while (backlog->head < backlog->tail && store_first(recorder, backlog->removed < forced))
		continue;
	backlog->oldest_ns = NEVER;
	for (size_t at = backlog->head; at < backlog->tail; at += entry_at(backlog, at)->size) {
		struct backlog_entry *entry = entry_at(backlog, at);

		backlog->oldest_ns = MIN(backlog->oldest_ns, sample_of(entry)->time_ns);
		if (entry->missing && entry->destination.log && !is_blocked(recorder, entry))
			resume(recorder, entry, &buffer.sample);
	}
	if (backlog->entries && backlog->head == backlog->tail) {
		munmap(backlog->entries, backlog->size);
		*backlog = (struct sample_backlog){ .added = backlog->added,
						    .removed = backlog->removed };
	}
}

void backlog_redirect(struct recorder *recorder, const struct sample_log *log,
		      struct sample_log *to)
{
	struct sample_backlog *backlog = &recorder->backlog;

	for (size_t at = backlog->head; at < backlog->tail; at += entry_at(backlog, at)->size)
		if (entry_at(backlog, at)->destination.log == log)
			entry_at(backlog, at)->destination.log = to;
}

/* When it is full, the oldest samples are cut short rather than any lost. NULL without memory. */
static struct backlog_entry *reserve(struct recorder *recorder, size_t size, uint64_t time_ns)
{
	struct sample_backlog *backlog = &recorder->backlog;

	if (!backlog->entries) {
		backlog->size = recorder->tracker.chooser.privileged ? ROOT_UNWIND_BYTES
								     : USER_UNWIND_BYTES;
		backlog->oldest_ns = NEVER;
		if (!(backlog->entries = secret_map(backlog->size)))
			return NULL;
	}
	if (backlog->tail + size > backlog->size) {
		while (backlog->head < backlog->size / 4)
			store_first(recorder, true);
		backlog->tail -= backlog->head;
		memmove(backlog->entries, backlog->entries + backlog->head, backlog->tail);
		backlog->head = 0;
	}
	backlog->oldest_ns = MIN(backlog->oldest_ns, time_ns);
	backlog->added++;
	backlog->tail += size;
	return entry_at(backlog, backlog->tail - size);
}

void backlog_add(struct recorder *recorder, const struct destination *destination,
		 union sample_buffer *buffer, const struct user_stack *stack)
{
	struct sample *sample = &buffer->sample;
	const unsigned depth = sample->depth;
	const space_id space =
		stack ? tracker_space(&recorder->tracker, sample->pid, sample->time_ns) : 0;
	uint64_t missing = 0;
	const bool waits = stack && !unwind_in(recorder, space, sample, stack, &missing);
	const size_t kept_size = sample_size(waits ? depth : sample->depth);
	const size_t size = sizeof(struct backlog_entry) + kept_size +
			    (waits ? sizeof(*stack) + user_stack_extra(stack) : 0);
	struct backlog_entry *entry = destination->log && (waits || recorder->backlog.entries)
					      ? reserve(recorder, size, sample->time_ns)
					      : NULL;

	destination->totals->samples++;
	destination->totals->events += sample->period;
	if (!entry) {
		store(recorder, destination, sample, stack);
		return;
	}
	*entry = (struct backlog_entry){ size, *destination, space, waits, stack, missing };
	destination->totals->waiting += entry->was_unwound;
	memcpy(sample_of(entry), sample, kept_size);
	if (waits) {
		sample_of(entry)->depth = depth & MAX_DEPTH;
		user_stack_copy(stack_of(entry), stack);
	}
}

#include "pmc/sample/tracker.h"

#include "pmc/base/clock.h"
#include "pmc/base/ring.h"
#include "pmc/sample/proc_scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

struct process {
	uint64_t began_ns;    /* its latest fork or exec, if that was seen */
	uint64_t known_ns;    /* from when the history describes it; stale if before since_ns */
	uint64_t fingerprint; /* of its description from /proc, until it changes */
	const struct root *root;
	const struct program *jit;
};

struct fork_record {
	struct perf_event_header header;
	pid_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
	struct perf_event_header header;
	pid_t pid, tid;
	char comm[];
};

struct map_record {
	struct perf_event_header header;
	pid_t pid, tid;
	uint64_t start, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char name[];
};

void tracker_init(struct tracker *tracker)
{
	*tracker = (struct tracker){ .processes = PAIRMAP_OF(struct process) };
}

void tracker_clear(struct tracker *tracker)
{
	history_unref(tracker->history);
	tracker->history = NULL;
	tracker->gap_ns = 0;
	tracker->since_ns = clock_now_ns();
	tracker->described = tracker->forgot = false;
	pairmap_clear(&tracker->processes);
}

/* Build ids are not asked for, since some kernels then spoil other profilers' records. */
struct perf_event_attr tracker_event(void)
{
	struct perf_event_attr attr = ring_idle_event();

	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
	attr.sample_id_all = 1;
	attr.sample_type = PERF_SAMPLE_TIME;
	return attr;
}

void tracker_lose(struct tracker *tracker, uint64_t time_ns)
{
	if (!tracker->gap_ns)
		tracker->gap_ns = time_ns > tracker->since_ns ? time_ns : tracker->since_ns;
	tracker->forgot = true;
	pairmap_clear(&tracker->processes);
}

static bool has_room(const struct tracker *tracker)
{
	return history_bytes(tracker->history) < tracker->max_bytes;
}

static bool add_note(struct tracker *tracker, const struct note *note)
{
	return has_room(tracker) && history_add(tracker->history, note);
}

bool tracker_is_current(struct tracker *tracker)
{
	if (!tracker->history && !(tracker->history = history_create()))
		return false;
	if (!tracker->gap_ns)
		return true;

	const struct note gap = { .time_ns = tracker->gap_ns, .kind = NOTE_GAP };
	if (!add_note(tracker, &gap))
		return false;
	if (tracker->since_ns < gap.time_ns)
		tracker->since_ns = gap.time_ns;
	tracker->gap_ns = 0;
	return true;
}

static struct process *find_process(struct tracker *tracker, pid_t pid)
{
	return pairmap_add(&tracker->processes, (uint64_t)pid, 0);
}

static bool is_known(const struct tracker *tracker, const struct process *process)
{
	return process->known_ns >= tracker->since_ns;
}

static uint64_t wall_time_ns(uint64_t time_ns)
{
	const uint64_t age_ns = clock_now_ns() - time_ns;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec - age_ns;
}

/* The note has its time and thread. */
static bool note_region(struct tracker *tracker, struct process *process, struct note *note,
			const struct region *region)
{
	const bool is_jit = region_is_jit(region);
	/* A handle keeps its file system busy, which is too much to do to a whole machine. */
	const struct mapper mapper = { is_jit ? note->pid : note->tid, process->root,
				       tracker->chooser.uid, .always_pin = tracker->of_process };
	const struct program *program = is_jit ? process->jit : NULL;

	if (!program)
		program = programs_add(&tracker->history->programs, region, &mapper);
	if (is_jit)
		process->jit = program;
	note->kind = NOTE_MAP;
	note->mapping = (struct mapping){ region->start, region->end, region->offset,
					  wall_time_ns(note->time_ns), program };
	return program != NULL;
}

static bool record_map(struct tracker *tracker, const struct map_record *record, uint64_t time_ns)
{
	const struct region region = { .start = record->start,
				       .end = record->start + record->length,
				       .offset = record->offset,
				       .device = makedev(record->major, record->minor),
				       .inode = record->inode,
				       .name = record->name };
	struct note note = { .time_ns = time_ns, .pid = record->pid, .tid = record->tid };
	struct process *process = find_process(tracker, record->pid);

	if (!process)
		return false;
	process->fingerprint = 0;
	if ((!process->jit || !region_is_jit(&region)) &&
	    !programs_find_root(&tracker->history->programs, record->tid, &process->root))
		return false;
	return note_region(tracker, process, &note, &region) && add_note(tracker, &note);
}

static bool record_comm(struct tracker *tracker, const struct comm_record *record, uint64_t time_ns)
{
	struct note note = { time_ns, .kind = NOTE_COMM, .pid = record->pid, .tid = record->tid };
	struct process *process = find_process(tracker, record->pid);

	if (!process)
		return false;
	process->fingerprint = 0;
	if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		note.kind = NOTE_EXEC;
		*process = (struct process){ time_ns, time_ns, .root = process->root };
	}
	snprintf(note.comm, sizeof(note.comm), "%s", record->comm);
	return add_note(tracker, &note);
}

static bool record_fork(struct tracker *tracker, const struct fork_record *record, uint64_t time_ns)
{
	const struct note note = { time_ns, .kind = NOTE_FORK, .pid = record->pid,
				   .tid = record->tid,
				   .parent = { record->parent_pid, record->parent_tid } };
	struct process *parent = find_process(tracker, record->parent_pid);

	if (!parent)
		return false;
	if (record->pid == record->parent_pid) {
		parent->fingerprint = 0;
		return add_note(tracker, &note);
	}

	const bool known = is_known(tracker, parent) && parent->known_ns <= time_ns;
	const struct process born = { time_ns, known ? time_ns : 0, .root = parent->root };
	struct process *child = find_process(tracker, record->pid);
	/* Its exec can come first, from another CPU. */
	if (child && child->began_ns < time_ns)
		*child = born;
	return child && add_note(tracker, &note);
}

/* Every process outside the daemon's PID namespace is number 0, so their mappings would mix. */
static bool is_foreign(const struct perf_event_header *record)
{
	return record->type == PERF_RECORD_MMAP2 &&
	       ((const struct map_record *)(const void *)record)->pid <= 0;
}

void tracker_record(struct tracker *tracker, const struct perf_event_header *record)
{
	if (is_foreign(record))
		return;

	const uint64_t time_ns = ((const uint64_t *)(const void *)record)[record->size / 8 - 1];
	bool noted = tracker_is_current(tracker) && has_room(tracker);

	if (noted && record->type == PERF_RECORD_MMAP2)
		noted = record_map(tracker, (const void *)record, time_ns);
	else if (noted && record->type == PERF_RECORD_COMM)
		noted = record_comm(tracker, (const void *)record, time_ns);
	else if (noted && record->type == PERF_RECORD_FORK)
		noted = record_fork(tracker, (const void *)record, time_ns);
	if (!noted)
		tracker_lose(tracker, time_ns);
}

static bool note_portrait(struct tracker *tracker, struct process *process,
			  const struct portrait *portrait, pid_t pid, uint64_t time_ns)
{
	struct note note = { time_ns, .kind = NOTE_EXEC, .pid = pid, .tid = pid };
	bool noted = add_note(tracker, &note);

	note.kind = NOTE_COMM;
	for (size_t i = 0; noted && i < portrait->thread_count; i++) {
		note.tid = portrait->threads[i].tid;
		memcpy(note.comm, portrait->threads[i].comm, sizeof(note.comm));
		noted = add_note(tracker, &note);
	}

	process->jit = NULL;
	if (noted && portrait->region_count)
		noted = programs_find_root(&tracker->history->programs, portrait->witness,
					   &process->root);
	for (size_t i = 0; noted && i < portrait->region_count; i++) {
		note.time_ns = portrait->time_ns;
		note.tid = portrait->witness;
		noted = note_region(tracker, process, &note, &portrait->regions[i]);
		note.time_ns = time_ns;
		noted = noted && add_note(tracker, &note);
	}
	return noted;
}

void tracker_describe(struct tracker *tracker, pid_t pid, const struct portrait *portrait,
		      uint64_t time_ns)
{
	struct process *process = find_process(tracker, pid);
	bool noted = process && tracker_is_current(tracker);

	if (noted && portrait->fingerprint != process->fingerprint)
		noted = note_portrait(tracker, process, portrait, pid, time_ns);
	if (noted) {
		process->fingerprint = portrait->fingerprint;
		process->known_ns = time_ns;
	} else {
		tracker_lose(tracker, time_ns);
	}
}

void tracker_meet(struct tracker *tracker, pid_t pid)
{
	const struct process *process = pairmap_find(&tracker->processes, (uint64_t)pid, 0);

	if (pid <= 0 || (process && is_known(tracker, process)))
		return;
	const bool began_since = process && process->began_ns > tracker->since_ns;
	const uint64_t time_ns = began_since ? process->began_ns : tracker->since_ns;
	struct portrait portrait;

	portrait_take(&portrait, pid, &tracker->chooser);
	/* Its next sample tries again. */
	if (!portrait.failed)
		tracker_describe(tracker, pid, &portrait, time_ns);
	portrait_free(&portrait);
}

void tracker_begin(struct tracker *tracker, const struct target *target, uint64_t since_ns)
{
	tracker->since_ns = since_ns;
	tracker->of_process = target->kind == TARGET_PROCESS;
	tracker->chooser =
		tracker->of_process ? target->chooser : (struct caller){ .privileged = true };
	tracker->target = target;
	tracker->described = tracker->forgot = false;
}

static void meet(pid_t pid, void *tracker)
{
	tracker_meet(tracker, pid);
}

void tracker_recover(struct tracker *tracker, const struct target *target)
{
	if (!tracker->forgot || clock_now_ns() < tracker->recovery_ns ||
	    !tracker_is_current(tracker))
		return;
	tracker->forgot = false;
	census_visit(target, meet, tracker);
	tracker->recovery_ns = clock_now_ns() + NS_PER_S;
}

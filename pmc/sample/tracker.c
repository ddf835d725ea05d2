#include "pmc/sample/tracker.h"

#include "pmc/base/clock.h"
#include "pmc/base/ring.h"
#include "pmc/sample/sample_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

struct tracked_process {
	uint64_t began_ns;    /* the time of its latest fork or exec record, or 0 */
	uint64_t known_ns;    /* the history covers it from then; stale if before since_ns */
	uint64_t fingerprint; /* of its last proc_snapshot, or 0 if it has changed since */
	const struct process_root *root;
	const struct dso *jit;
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

struct mmap2_record {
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
	*tracker = (struct tracker){ .processes = PAIRMAP_OF(struct tracked_process) };
}

void tracker_clear(struct tracker *tracker)
{
	replay_destroy(tracker->replay);
	tracker->replay = NULL;
	history_unref(tracker->history);
	tracker->history = NULL;
	tracker->gap_ns = 0;
	tracker->since_ns = clock_now_ns();
	tracker->scanned = tracker->needs_rescan = false;
	pairmap_clear(&tracker->processes);
}

/* attr.build_id stays 0, or some kernels mark other events' records as having a build id too. */
struct perf_event_attr tracker_event(void)
{
	struct perf_event_attr attr = ring_dummy_attr();

	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
	attr.sample_id_all = 1;
	attr.sample_type = PERF_SAMPLE_TIME;
	return attr;
}

void tracker_lose(struct tracker *tracker, uint64_t time_ns)
{
	if (!tracker->gap_ns)
		tracker->gap_ns = MAX(time_ns, tracker->since_ns);
	tracker->needs_rescan = true;
	if (tracker->history)
		dsos_note_exit(&tracker->history->dsos, 0, time_ns);
	pairmap_clear(&tracker->processes);
}

static bool has_room(const struct tracker *tracker)
{
	return history_bytes(tracker->history) < tracker->max_bytes;
}

static bool add_sideband(struct tracker *tracker, const struct sideband *sideband)
{
	return has_room(tracker) && history_add(tracker->history, sideband);
}

bool tracker_is_current(struct tracker *tracker)
{
	if (!tracker->history && !(tracker->history = history_create()))
		return false;
	if (!tracker->gap_ns)
		return true;

	const struct sideband gap = { .time_ns = tracker->gap_ns, .kind = SIDEBAND_GAP };
	if (!add_sideband(tracker, &gap))
		return false;
	tracker->since_ns = MAX(tracker->since_ns, gap.time_ns);
	tracker->gap_ns = 0;
	return true;
}

static struct tracked_process *find_process(struct tracker *tracker, pid_t pid)
{
	return pairmap_add(&tracker->processes, (uint64_t)pid, 0);
}

static bool is_known(const struct tracker *tracker, const struct tracked_process *process)
{
	return process->known_ns >= tracker->since_ns;
}

/* Adds a SIDEBAND_MAP with the time, pid and tid of `sideband`. The region existed at `seen_ns`. */
static bool store_region(struct tracker *tracker, struct tracked_process *process,
			 struct sideband *sideband, const struct region *region, bool is_jit,
			 uint64_t seen_ns)
{
	struct dsos *dsos = &tracker->history->dsos;
	/* A held file keeps its file system busy, so only a process target pins every file. */
	const struct mapping_task task = { sideband->tid,
					   sideband->pid,
					   process->root,
					   tracker->chooser.uid,
					   .always_pin = tracker->of_process,
					   .wall_ns = seen_ns + clock_wall_offset_ns() };
	if (is_jit && !process->jit)
		process->jit = dsos_add_jit(dsos, &task);

	const struct dso *dso = is_jit ? process->jit : dsos_add(dsos, region, &task);
	sideband->kind = SIDEBAND_MAP;
	sideband->mapping =
		(struct mapping){ region->start, region->end, region->offset, task.wall_ns, dso };
	return dso && add_sideband(tracker, sideband);
}

static bool record_map(struct tracker *tracker, const struct mmap2_record *record, uint64_t time_ns)
{
	const struct region region = { .start = record->start,
				       .end = record->start + record->length,
				       .offset = record->offset,
				       .device = makedev(record->major, record->minor),
				       .inode = record->inode,
				       .name = record->name };
	struct sideband sideband = { .time_ns = time_ns, .pid = record->pid, .tid = record->tid };
	struct tracked_process *process = find_process(tracker, record->pid);

	if (!process)
		return false;
	process->fingerprint = 0;

	const bool is_jit = region_is_jit(&region, record->tid);
	if ((!process->jit || !is_jit) &&
	    !dsos_find_root(&tracker->history->dsos, record->tid, &process->root))
		return false;
	return store_region(tracker, process, &sideband, &region, is_jit, time_ns);
}

static bool record_comm(struct tracker *tracker, const struct comm_record *record, uint64_t time_ns)
{
	struct sideband sideband = { time_ns, .kind = SIDEBAND_COMM, .pid = record->pid,
				     .tid = record->tid };
	struct tracked_process *process = find_process(tracker, record->pid);

	if (!process)
		return false;
	process->fingerprint = 0;
	if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		sideband.kind = SIDEBAND_EXEC;
		*process = (struct tracked_process){ time_ns, time_ns, .root = process->root };
	}
	snprintf(sideband.comm, sizeof(sideband.comm), "%s", record->comm);
	return add_sideband(tracker, &sideband);
}

static bool record_fork(struct tracker *tracker, const struct fork_record *record, uint64_t time_ns)
{
	struct sideband sideband = { time_ns, .kind = SIDEBAND_FORK, .pid = record->pid,
				     .tid = record->tid,
				     .parent = { record->parent_pid, record->parent_tid } };
	struct tracked_process *parent = find_process(tracker, record->parent_pid);

	if (!parent)
		return false;
	if (record->pid == record->parent_pid) {
		parent->fingerprint = 0;
		return add_sideband(tracker, &sideband);
	}

	/* The child compiles into the memory that it inherits, and writes a map of its own. */
	const struct mapping_task task = { record->tid, record->pid, parent->root,
					   tracker->chooser.uid, .jit_parent = parent->jit };
	if (parent->jit && !(sideband.jit = dsos_add_jit(&tracker->history->dsos, &task)))
		return false;

	const bool known = is_known(tracker, parent) && parent->known_ns <= time_ns;
	const struct tracked_process forked = { time_ns, known ? time_ns : 0, .root = parent->root,
						.jit = sideband.jit };
	struct tracked_process *child = find_process(tracker, record->pid);
	/* The child's exec record can arrive first, from another CPU's ring. */
	if (child && child->began_ns < time_ns)
		*child = forked;
	return child && add_sideband(tracker, &sideband);
}

/* PERF_RECORD_EXIT has the same fields. */
static void record_exit(struct tracker *tracker, const struct fork_record *record, uint64_t time_ns)
{
	if (record->pid > 0 && record->pid == record->tid)
		dsos_note_exit(&tracker->history->dsos, record->pid, time_ns);
}

/* Every process outside the daemon's PID namespace has pid 0, so their mappings would mix. */
static bool is_foreign(const struct perf_event_header *record)
{
	return record->type == PERF_RECORD_MMAP2 &&
	       ((const struct mmap2_record *)(const void *)record)->pid <= 0;
}

void tracker_record(struct tracker *tracker, const struct perf_event_header *record)
{
	if (is_foreign(record))
		return;

	const uint64_t time_ns = ((const uint64_t *)(const void *)record)[record->size / 8 - 1];
	bool stored = tracker_is_current(tracker) && has_room(tracker);

	if (stored && record->type == PERF_RECORD_MMAP2)
		stored = record_map(tracker, (const void *)record, time_ns);
	else if (stored && record->type == PERF_RECORD_COMM)
		stored = record_comm(tracker, (const void *)record, time_ns);
	else if (stored && record->type == PERF_RECORD_FORK)
		stored = record_fork(tracker, (const void *)record, time_ns);
	else if (stored && record->type == PERF_RECORD_EXIT)
		record_exit(tracker, (const void *)record, time_ns);
	if (!stored)
		tracker_lose(tracker, time_ns);
}

static bool store_snapshot(struct tracker *tracker, struct tracked_process *process,
			   const struct proc_snapshot *snapshot, pid_t pid, uint64_t time_ns)
{
	struct sideband sideband = { time_ns, .kind = SIDEBAND_EXEC, .pid = pid, .tid = pid };
	bool stored = add_sideband(tracker, &sideband);

	sideband.kind = SIDEBAND_COMM;
	for (size_t i = 0; stored && i < snapshot->thread_count; i++) {
		sideband.tid = snapshot->threads[i].tid;
		memcpy(sideband.comm, snapshot->threads[i].comm, sizeof(sideband.comm));
		stored = add_sideband(tracker, &sideband);
	}

	process->jit = NULL;
	if (stored && snapshot->region_count)
		stored =
			dsos_find_root(&tracker->history->dsos, snapshot->maps_tid, &process->root);
	sideband.tid = snapshot->maps_tid;
	for (size_t i = 0; stored && i < snapshot->region_count; i++)
		stored = store_region(tracker, process, &sideband, &snapshot->regions[i],
				      region_is_jit(&snapshot->regions[i], sideband.tid),
				      snapshot->time_ns);
	return stored;
}

void tracker_add_snapshot(struct tracker *tracker, pid_t pid, const struct proc_snapshot *snapshot,
			  uint64_t time_ns)
{
	struct tracked_process *process = find_process(tracker, pid);
	bool stored = process && tracker_is_current(tracker);

	if (stored && snapshot->fingerprint != process->fingerprint)
		stored = store_snapshot(tracker, process, snapshot, pid, time_ns);
	if (stored) {
		process->fingerprint = snapshot->fingerprint;
		process->known_ns = time_ns;
	} else {
		tracker_lose(tracker, time_ns);
	}
}

void tracker_ensure_process(struct tracker *tracker, pid_t pid)
{
	const struct tracked_process *process = pairmap_find(&tracker->processes, (uint64_t)pid, 0);

	if (pid <= 0 || (process && is_known(tracker, process)))
		return;
	const uint64_t time_ns = MAX(process ? process->began_ns : 0, tracker->since_ns);
	struct proc_snapshot snapshot;

	/* After a failure, the process's next sample retries. */
	if (proc_snapshot_take(&snapshot, pid, &tracker->chooser))
		tracker_add_snapshot(tracker, pid, &snapshot, time_ns);
	proc_snapshot_free(&snapshot);
}

space_id tracker_space(struct tracker *tracker, pid_t pid, uint64_t time_ns)
{
	if (!tracker->history ||
	    (!tracker->replay && !(tracker->replay = replay_create(tracker->history))) ||
	    !replay_extend(tracker->replay, tracker->history->count) ||
	    !replay_advance(tracker->replay, NEVER))
		return 0;
	return replay_space_at(tracker->replay, pid, time_ns);
}

void tracker_begin(struct tracker *tracker, const struct target *target, uint64_t since_ns)
{
	tracker->since_ns = since_ns;
	tracker->of_process = target->kind == TARGET_PROCESS;
	tracker->chooser =
		tracker->of_process ? target->chooser : (struct caller){ .privileged = true };
	tracker->target = target;
	tracker->scanned = tracker->needs_rescan = false;
}

static void ensure_process(pid_t pid, void *tracker)
{
	tracker_ensure_process(tracker, pid);
}

void tracker_rescan(struct tracker *tracker, const struct target *target)
{
	if (!tracker->needs_rescan || clock_now_ns() < tracker->rescan_ns ||
	    !tracker_is_current(tracker))
		return;
	tracker->needs_rescan = false;
	proc_scan(target, ensure_process, tracker);
	tracker->rescan_ns = clock_now_ns() + NS_PER_S;
}

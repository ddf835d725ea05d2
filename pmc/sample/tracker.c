#include "pmc/sample/tracker.h"

#include "pmc/base/clock.h"
#include "pmc/base/ring.h"
#include "pmc/sample/sample_log.h"
#include "pmc/sample/sideband_format.h"
#include "pmc/target/cgroup_namespace.h"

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
	uint64_t root_ns; /* when that was looked up, which serves all earlier records */
	const struct dso *jit;
	bool has_left; /* the cgroup, or its pid is now an outsider's */
};

void tracker_init(struct tracker *tracker)
{
	*tracker = (struct tracker){ .processes = PAIRMAP_OF(struct tracked_process) };
	outsiders_init(&tracker->outsiders);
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
	outsiders_clear(&tracker->outsiders);
}

void tracker_transfer(struct state_io *io, struct tracker *tracker)
{
	struct tracked_process *process;

	caller_transfer(io, &tracker->chooser);
	STATE(io, tracker->since_ns, tracker->gap_ns);
	if (!state_number(io, tracker->history != NULL))
		return;
	if (io->loading)
		tracker->history = state_allocated(history_create());
	history_transfer(io, tracker->history);
	for (size_t i = 0; (process = state_pairmap(io, &tracker->processes, &i));) {
		STATE(io, process->began_ns, process->known_ns, process->fingerprint,
		      process->has_left);
		dsos_transfer_root(io, &tracker->history->dsos, &process->root);
		dsos_transfer_dso(io, &tracker->history->dsos, &process->jit);
	}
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
	outsiders_clear(&tracker->outsiders);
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

static struct region region_of(const struct mmap2_record *record)
{
	return (struct region){ .start = record->start,
				.end = record->start + record->length,
				.offset = record->offset,
				.device = makedev(record->major, record->minor),
				.inode = record->inode,
				.name = record->name };
}

static bool record_map(struct tracker *tracker, const struct mmap2_record *record, uint64_t time_ns)
{
	const struct region region = region_of(record);
	struct sideband sideband = { .time_ns = time_ns, .pid = record->pid, .tid = record->tid };
	struct tracked_process *process = find_process(tracker, record->pid);

	if (!process)
		return false;
	process->fingerprint = 0;

	const uint64_t wall_ns = time_ns + clock_wall_offset_ns();
	const struct dso *dso =
		tracker->is_always_on
			? dsos_find_recent(&tracker->history->dsos, &region, process->root, wall_ns)
			: NULL;
	if (dso) {
		sideband.kind = SIDEBAND_MAP;
		sideband.mapping =
			(struct mapping){ region.start, region.end, region.offset, wall_ns, dso };
		return add_sideband(tracker, &sideband);
	}

	const bool is_jit = region_is_jit(&region, record->tid);
	if ((is_jit ? !process->jit : *region.name == '/') && time_ns >= process->root_ns) {
		process->root_ns = clock_now_ns();
		if (!dsos_find_root(&tracker->history->dsos, record->tid, &process->root))
			return false;
	}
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

static void add_process(struct tracker *tracker, pid_t pid, const struct proc_snapshot *snapshot,
			uint64_t time_ns)
{
	struct tracked_process *process = find_process(tracker, pid);
	bool stored = process && tracker_is_current(tracker);

	if (stored && (!snapshot->fingerprint || snapshot->fingerprint != process->fingerprint))
		stored = store_snapshot(tracker, process, snapshot, pid, time_ns);
	if (stored) {
		process->fingerprint = snapshot->fingerprint;
		process->known_ns = time_ns;
		process->has_left = false;
	} else {
		tracker_lose(tracker, time_ns);
	}
}

static bool is_tracked(const struct tracker *tracker, pid_t pid)
{
	const struct tracked_process *process = pairmap_find(&tracker->processes, (uint64_t)pid, 0);

	return process && !process->has_left;
}

/* One that has gone is taken to be where it was. One that is wrongly left out joins at its first
 * sample. */
static bool is_inside(const struct tracker *tracker, pid_t pid)
{
	char path[PATH_MAX];

	if (!*tracker->cgroup)
		return true;
	if (pid <= 0 ||
	    cgroup_of_caller(&(struct caller){ .thread = pid }, path, &(struct error){ 0 }) < 0)
		return is_tracked(tracker, pid);
	const char *rest = *path ? skip_prefix(path + 1, tracker->cgroup) : NULL;
	return rest && (!*rest || *rest == '/');
}

void tracker_forget(struct tracker *tracker, pid_t pid, uint64_t time_ns)
{
	struct tracked_process *process = pairmap_find(&tracker->processes, (uint64_t)pid, 0);

	if (process && process->began_ns <= time_ns)
		*process = (struct tracked_process){ time_ns, .has_left = true };
}

/* Moves a process from the outsiders to the history. Returns whether it was wholly known. */
static bool let_in(struct tracker *tracker, pid_t pid)
{
	struct outsider *oldest = outsiders_take(&tracker->outsiders, pid);
	bool is_whole = false;

	for (const struct outsider *outsider = oldest; outsider; outsider = outsider->before) {
		add_process(tracker, pid, &outsider->state,
			    MAX(outsider->state.time_ns, tracker->since_ns));
		if (is_tracked(tracker, pid))
			find_process(tracker, pid)->began_ns = outsider->state.time_ns;
		is_whole = !outsider->is_partial || outsider->end_ns != NEVER;
	}
	outsider_free(oldest);
	return is_whole;
}

/* Returns whether the record is of a process outside the cgroup. Where one is, is asked at each
 * exec. */
static bool record_outsider(struct tracker *tracker, const struct perf_event_header *record,
			    uint64_t time_ns)
{
	struct outsiders *outsiders = &tracker->outsiders;
	const struct fork_record *task = (const void *)record;
	const struct comm_record *comm = (const void *)record;
	const struct mmap2_record *map = (const void *)record;

	if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		if (is_inside(tracker, comm->pid)) {
			let_in(tracker, comm->pid);
			return false;
		}
		tracker_forget(tracker, comm->pid, time_ns);
		outsiders_start(outsiders, comm->pid, NULL, time_ns);
	}
	if (record->type == PERF_RECORD_COMM && !is_tracked(tracker, comm->pid)) {
		outsiders_name(outsiders, comm->pid, comm->tid, comm->comm);
		return true;
	}
	if (record->type == PERF_RECORD_MMAP2 && !is_tracked(tracker, map->pid)) {
		const struct region region = region_of(map);

		outsiders_map(outsiders, map->pid, &region);
		return true;
	}
	if (record->type == PERF_RECORD_FORK && !is_tracked(tracker, task->parent_pid)) {
		if (task->pid != task->parent_pid)
			tracker_forget(tracker, task->pid, time_ns);
		outsiders_fork(outsiders, task->parent_pid, task->parent_tid, task->pid, task->tid,
			       time_ns);
		return true;
	}
	if (record->type == PERF_RECORD_FORK && task->pid != task->parent_pid)
		outsider_free(outsiders_take(outsiders, task->pid));
	if (record->type == PERF_RECORD_EXIT && task->pid == task->tid)
		outsiders_exit(outsiders, task->pid, time_ns);
	return false;
}

void tracker_record(struct tracker *tracker, const struct perf_event_header *record)
{
	if (is_foreign(record))
		return;

	const uint64_t time_ns = ((const uint64_t *)(const void *)record)[record->size / 8 - 1];
	if (*tracker->cgroup && record_outsider(tracker, record, time_ns))
		return;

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

void tracker_add_snapshot(struct tracker *tracker, pid_t pid, const struct proc_snapshot *snapshot,
			  uint64_t time_ns)
{
	if (is_inside(tracker, pid)) {
		outsider_free(outsiders_take(&tracker->outsiders, pid));
		add_process(tracker, pid, snapshot, time_ns);
	} else if (snapshot->region_count) {
		tracker_forget(tracker, pid, time_ns);
		outsiders_start(&tracker->outsiders, pid, snapshot, time_ns);
	}
}

/* After a failure, the process's next sample retries. */
static void read_process(struct tracker *tracker, pid_t pid, bool was_sampled)
{
	const struct tracked_process *process = pairmap_find(&tracker->processes, (uint64_t)pid, 0);
	const uint64_t time_ns = MAX(process ? process->began_ns : 0, tracker->since_ns);
	const bool has_some = process && is_known(tracker, process);
	struct proc_snapshot snapshot;

	if (proc_snapshot_take(&snapshot, pid, &tracker->chooser) &&
	    (snapshot.region_count || !has_some))
		(was_sampled ? add_process : tracker_add_snapshot)(tracker, pid, &snapshot,
								   time_ns);
	proc_snapshot_free(&snapshot);
}

static bool is_covered(const struct tracker *tracker, pid_t pid)
{
	const struct tracked_process *process = pairmap_find(&tracker->processes, (uint64_t)pid, 0);

	return pid <= 0 || (process && is_known(tracker, process));
}

void tracker_ensure_process(struct tracker *tracker, pid_t pid)
{
	if (!is_covered(tracker, pid) && !let_in(tracker, pid))
		read_process(tracker, pid, true);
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

void tracker_begin(struct tracker *tracker, const struct target *target,
		   const struct caller *chooser, uint64_t since_ns)
{
	tracker->since_ns = since_ns;
	tracker->of_process = target->kind == TARGET_PROCESS;
	tracker->chooser = *chooser;
	snprintf(tracker->cgroup, sizeof(tracker->cgroup), "%s",
		 target->cgroup && strcmp(target->cgroup, ".") != 0 ? target->cgroup : "");
	outsiders_clear(&tracker->outsiders);
	tracker->outsiders.max_bytes =
		chooser->privileged ? ROOT_OUTSIDER_BYTES : USER_OUTSIDER_BYTES;
	tracker->target = target;
	tracker->scanned = tracker->needs_rescan = false;
}

static void rescan_process(pid_t pid, void *tracker)
{
	if (!is_covered(tracker, pid))
		read_process(tracker, pid, false);
}

void tracker_rescan(struct tracker *tracker, const struct target *target)
{
	if (!tracker->needs_rescan || clock_now_ns() < tracker->rescan_ns ||
	    !tracker_is_current(tracker))
		return;
	tracker->needs_rescan = false;
	proc_scan(target, NULL, rescan_process, tracker);
	tracker->rescan_ns = clock_now_ns() + NS_PER_S;
}

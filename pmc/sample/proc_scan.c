#include "pmc/sample/proc_scan.h"

#include "pmc/base/access.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/procfs.h"
#include "pmc/target/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_to_fingerprint(struct proc_snapshot *snapshot, uint64_t number, const char *string)
{
	snapshot->fingerprint = hash_string(hash_pair(snapshot->fingerprint, number), string);
}

static bool add_region(const struct region *region, void *context)
{
	struct proc_snapshot *snapshot = context;

	if (!region->executable)
		return true;
	const char *name =
		ARRAY_GROW(snapshot->regions, snapshot->region_count) ? strdup(region->name) : NULL;
	if (!name) {
		snapshot->failed = true;
		return false;
	}
	snapshot->regions[snapshot->region_count] = *region;
	snapshot->regions[snapshot->region_count++].name = name;
	add_to_fingerprint(snapshot, hash_pair(region->start, region->end), name);
	add_to_fingerprint(snapshot,
			   hash_pair(region->inode ^ region->device << 32, region->offset), "");
	return true;
}

/* Strips only the newline, since a comm may end in blanks. A kthread's is cut to COMM_SIZE. */
static bool read_comm(struct thread_name *thread, DIR *tasks)
{
	char path[32];

	snprintf(path, sizeof(path), "%d/comm", thread->tid);
	const int fd = openat(dirfd(tasks), path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	const ssize_t length = read(fd, thread->comm, sizeof(thread->comm));
	close(fd);
	if (length > 0)
		thread->comm[length - 1] = '\0';
	return length > 0;
}

static void add_thread(struct proc_snapshot *snapshot, DIR *tasks, pid_t tid)
{
	struct thread_name thread = { .tid = tid };

	if (!read_comm(&thread, tasks)) {
		snapshot->failed = is_shortage(errno);
		return;
	}
	if (!ARRAY_GROW(snapshot->threads, snapshot->thread_count)) {
		snapshot->failed = true;
		return;
	}
	snapshot->threads[snapshot->thread_count++] = thread;
	add_to_fingerprint(snapshot, (uint64_t)tid, thread.comm);
	if (!snapshot->region_count) {
		snapshot->maps_tid = tid;
		const int code = regions_visit(tid, add_region, snapshot);
		snapshot->failed |= is_shortage(code);
	}
}

bool proc_snapshot_take(struct proc_snapshot *snapshot, pid_t pid, const struct caller *caller)
{
	struct error err;

	*snapshot = (struct proc_snapshot){ .time_ns = clock_now_ns(), .maps_tid = pid };
	DIR *tasks = opendir(PROC_PATH(pid, "task"));
	if (tasks) {
		for (pid_t tid; !snapshot->failed && (tid = proc_next_id(tasks));)
			add_thread(snapshot, tasks, tid);
		closedir(tasks);
	} else {
		snapshot->failed = is_shortage(errno);
	}
	if (!caller->privileged && thread_check_access(snapshot->maps_tid, caller, &err) < 0) {
		const bool failed = snapshot->failed || is_shortage(err.code);

		proc_snapshot_free(snapshot);
		snapshot->failed = failed;
	}
	snapshot->fingerprint |= 1;
	return !snapshot->failed;
}

void proc_snapshot_free(struct proc_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->region_count; i++)
		free((char *)snapshot->regions[i].name);
	free(snapshot->regions);
	free(snapshot->threads);
	*snapshot = (struct proc_snapshot){ 0 };
}

static void visit_all(process_visitor *visit, void *context)
{
	DIR *processes = opendir("/proc");

	if (!processes)
		return;
	for (pid_t pid; (pid = proc_next_id(processes));)
		visit(pid, context);
	closedir(processes);
}

static void visit_tree(const struct target *target, struct descendants *descendants,
		       process_visitor *visit, void *context)
{
	struct task_list list = { 0 };
	struct error ignored;

	descendants_scan(descendants, &list, target, &ignored);
	for (size_t i = 0; i < list.count; i++)
		if (list.tasks[i].tid == list.tasks[i].pid)
			visit(list.tasks[i].pid, context);
	tasks_free(&list);
}

/* Errors are ignored, since a process that is missed here is read at its first sample. */
void proc_scan(const struct target *target, struct descendants *descendants, process_visitor *visit,
	       void *context)
{
	if (target->kind == TARGET_PROCESS)
		visit_tree(target, descendants, visit, context);
	else
		visit_all(visit, context);
}

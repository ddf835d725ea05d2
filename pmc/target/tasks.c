#include "pmc/target/tasks.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/procfs.h"
#include "pmc/base/sysfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_ROUNDS = 4,
	FORK_POLL_US = 500,
	FORK_NS_PER_KB = 20, /* to copy page tables */
};
#define FORK_NS NS_PER_MS
#define MAX_FORK_WAIT_NS (50 * NS_PER_MS)

/* The target process, and orphans that are known to descend from it. */
struct roots {
	pid_t first;
	const pid_t *others;
	size_t other_count;
};

struct process {
	pid_t pid, parent;
	bool in_tree;
	bool listed; /* its threads have been added in this scan */
};

/* Both `struct process` and `struct task` start with a pid. */
static int compare_pids(const void *a, const void *b)
{
	return *(const pid_t *)a - *(const pid_t *)b;
}

static int compare_tids(const void *a, const void *b)
{
	return ((const struct task *)a)->tid - ((const struct task *)b)->tid;
}

static struct process *find_process(const struct task_list *list, pid_t pid)
{
	return list->processes ? bsearch(&pid, list->processes, list->process_count,
					 sizeof(struct process), compare_pids)
			       : NULL;
}

/* A task may exit, or be hidden by hidepid. Any other error would lose a task, and so fails. */
static int check_vanished(pid_t pid, struct error *err)
{
	if (errno == ENOENT || errno == ESRCH || errno == EACCES || errno == EPERM)
		return 0;
	return fail_errno(err, "cannot read /proc/%d", pid);
}

static int add_process(struct task_list *list, const struct task_list *old, pid_t pid,
		       struct error *err)
{
	const struct process *known = find_process(old, pid);
	struct process process = known ? *known : (struct process){ .pid = pid };

	if (!known) {
		char *status = status_read(pid);

		if (!status)
			return check_vanished(pid, err);
		process.parent = (pid_t)status_number(status, "PPid", 10);
		free(status);
	}
	if (!ARRAY_GROW(list->processes, list->process_count))
		return fail_memory(err);
	list->processes[list->process_count++] = process;
	return 0;
}

/* /proc lists processes in order, as find_process needs. */
static int list_processes(struct task_list *list, const struct task_list *old, struct error *err)
{
	DIR *proc = opendir("/proc");
	int result = 0;

	if (!proc)
		return fail_errno(err, "cannot list /proc");
	for (pid_t pid; result == 0 && (pid = proc_next_id(proc));)
		result = add_process(list, old, pid, err);
	closedir(proc);
	return result;
}

/* Children mostly come after their parents, so this takes few passes. */
static void mark_tree(struct task_list *list, const struct roots *roots)
{
	for (size_t i = 0; i < roots->other_count; i++) {
		struct process *process = find_process(list, roots->others[i]);

		if (process)
			process->in_tree = true;
	}
	for (bool grew = true; grew;) {
		grew = false;
		for (size_t i = 0; i < list->process_count; i++) {
			struct process *process = &list->processes[i];
			const struct process *parent = find_process(list, process->parent);

			if (!process->in_tree &&
			    (process->pid == roots->first || (parent && parent->in_tree)))
				grew = process->in_tree = true;
		}
	}
}

static int add_threads(struct task_list *list, pid_t pid, struct error *err)
{
	char path[32];
	int result = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *threads = opendir(path);
	if (!threads)
		return check_vanished(pid, err);
	for (pid_t tid; (tid = proc_next_id(threads));) {
		if (!ARRAY_GROW(list->tasks, list->count)) {
			result = fail_memory(err);
			break;
		}
		list->tasks[list->count++] = (struct task){ pid, tid };
	}
	closedir(threads);
	return result;
}

/* A directory that changes while it is read can give an entry twice. */
static void sort_uniquely(struct task_list *list)
{
	size_t kept = 0;

	qsort(list->tasks, list->count, sizeof(struct task), compare_tids);
	for (size_t i = 0; i < list->count; i++)
		if (kept == 0 || list->tasks[kept - 1].tid != list->tasks[i].tid)
			list->tasks[kept++] = list->tasks[i];
	list->count = kept;
}

/* The daemon may be in the tree, and each attempt at a sampling attach starts a thread of its own.
 */
static bool has_new_task(const struct task_list *list, const struct task_list *old)
{
	const pid_t daemon = getpid();

	for (const struct task *task = list->tasks; task < list->tasks + list->count; task++)
		if (!old->tasks || (task->pid != daemon && !bsearch(task, old->tasks, old->count,
								    sizeof(*task), compare_tids)))
			return true;
	return false;
}

/*
 * Whether every `children` file is empty: any other overflows the buffer. Needs
 * CONFIG_PROC_CHILDREN.
 */
static bool is_childless(const struct task_list *threads)
{
	char children[2];

	for (size_t i = 0; i < threads->count; i++)
		if (file_read(children, sizeof(children), "/proc/%d/task/%d/children",
			      threads->tasks[i].pid, threads->tasks[i].tid) < 0)
			return false;
	return true;
}

/* Returns 1 if it added the threads of a new process. */
static int add_new_descendants(struct task_list *list, const struct roots *roots, struct error *err)
{
	struct task_list old = { .processes = list->processes,
				 .process_count = list->process_count };
	bool any = false;

	list->processes = NULL;
	list->process_count = 0;
	int result = list_processes(list, &old, err);
	free(old.processes);
	mark_tree(list, roots);
	for (size_t i = 0; result == 0 && i < list->process_count; i++) {
		struct process *process = &list->processes[i];

		if (!process->in_tree || process->listed || process->pid == roots->first)
			continue;
		any = process->listed = true;
		result = add_threads(list, process->pid, err);
	}
	return result < 0 ? -1 : any;
}

/* Listing threads is slow, so repeat until no process has started meanwhile. */
static int add_descendants(struct task_list *list, const struct roots *roots, struct error *err)
{
	int result = 1;

	for (size_t i = 0; i < list->process_count; i++)
		list->processes[i].listed = false;
	for (int round = 0; result > 0 && round < MAX_ROUNDS; round++)
		result = add_new_descendants(list, roots, err);
	return result < 0 ? -1 : 0;
}

int tasks_scan(struct task_list *list, const struct target *target, const pid_t *known,
	       size_t known_count, struct error *err)
{
	const struct roots roots = { target->pid, known, known_count };
	struct task_list old = { .tasks = list->tasks, .count = list->count };

	list->tasks = NULL;
	list->count = 0;
	int result = add_threads(list, target->pid, err);
	/* A childless process, as with most `pid self`, needs no scan of all /proc. */
	if (result == 0 && (known_count > 1 || !is_childless(list)))
		result = add_descendants(list, &roots, err);
	if (result == 0 && list->tasks) {
		sort_uniquely(list);
		result = has_new_task(list, &old);
	}
	tasks_free(&old);
	return result;
}

/* The CPU time that a fork by this task could take, or 0 if the task is not in state R or D. */
static uint64_t fork_time_ns(pid_t tid)
{
	char *status = status_read(tid);
	const bool busy =
		status && (strstr(status, "\nState:\tR") || strstr(status, "\nState:\tD"));
	const uint64_t time_ns =
		busy ? FORK_NS + status_number(status, "VmRSS", 10) * FORK_NS_PER_KB : 0;

	free(status);
	return time_ns;
}

static uint64_t cpu_time_ns(pid_t tid)
{
	char schedstat[96];
	uint64_t time_ns;

	return file_read(schedstat, sizeof(schedstat), "/proc/%d/schedstat", tid) == 0 &&
			       number_scan(schedstat, 10, &time_ns)
		       ? time_ns
		       : clock_now_ns();
}

/* A child inherits counters early in copy_process(), but appears in /proc only at its end. */
void tasks_await_forks(const struct task_list *list, pid_t except)
{
	uint64_t waited_ns = 0;

	for (size_t i = 0; i < list->count && waited_ns < MAX_FORK_WAIT_NS; i++) {
		const pid_t tid = list->tasks[i].tid;
		const uint64_t fork_ns = tid == except ? 0 : fork_time_ns(tid);

		if (!fork_ns)
			continue;
		const uint64_t done_ns = cpu_time_ns(tid) + fork_ns;
		do {
			const uint64_t before_ns = clock_now_ns();

			usleep(FORK_POLL_US);
			waited_ns += clock_now_ns() - before_ns;
		} while (waited_ns < MAX_FORK_WAIT_NS && fork_time_ns(tid) &&
			 cpu_time_ns(tid) < done_ns);
	}
}

void tasks_free(struct task_list *list)
{
	free(list->tasks);
	free(list->processes);
	*list = (struct task_list){ 0 };
}

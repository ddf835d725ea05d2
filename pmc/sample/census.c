#include "pmc/sample/census.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/procfs.h"
#include "pmc/sample/pairmap.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_GENERATIONS = 1000
};

struct relative {
	pid_t pid, parent;
};

/* The next entry that is a number, or 0. */
static pid_t next_id(DIR *directory)
{
	const struct dirent *entry;
	uint64_t id;

	while ((entry = readdir(directory)))
		if (number_parse(entry->d_name, 10, &id))
			return (pid_t)id;
	return 0;
}

static void mix(struct portrait *portrait, uint64_t number, const char *string)
{
	portrait->fingerprint = hash_pair(portrait->fingerprint, number);
	while (*string)
		portrait->fingerprint = hash_pair(portrait->fingerprint, (unsigned char)*string++);
}

static bool add_region(const struct region *region, void *context)
{
	struct portrait *portrait = context;

	if (!region->executable)
		return true;
	struct region *regions =
		array_grow(portrait->regions, portrait->region_count, sizeof(*regions));
	if (regions)
		portrait->regions = regions;
	const char *name = regions ? strdup(region->name) : NULL;
	if (!name) {
		portrait->failed = true;
		return false;
	}
	regions[portrait->region_count] = *region;
	regions[portrait->region_count++].name = name;
	mix(portrait, hash_pair(region->start, region->end), name);
	mix(portrait, hash_pair(region->inode ^ region->device << 32, region->offset), "");
	return true;
}

/* A name may end in blanks, and a kernel thread's may be longer than perf_event's. */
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

static void add_thread(struct portrait *portrait, DIR *tasks, pid_t tid)
{
	struct thread_name thread = { .tid = tid };

	if (!read_comm(&thread, tasks))
		return;
	struct thread_name *threads =
		array_grow(portrait->threads, portrait->thread_count, sizeof(*threads));
	if (!threads) {
		portrait->failed = true;
		return;
	}
	portrait->threads = threads;
	threads[portrait->thread_count++] = thread;
	mix(portrait, (uint64_t)tid, thread.comm);
	if (!portrait->region_count) {
		portrait->witness = tid;
		regions_visit(tid, add_region, portrait);
	}
}

bool portrait_take(struct portrait *portrait, pid_t pid, const struct caller *caller)
{
	char path[32];

	*portrait = (struct portrait){ .time_ns = clock_now_ns(), .witness = pid };
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *tasks = opendir(path);
	if (tasks) {
		for (pid_t tid; !portrait->failed && (tid = next_id(tasks));)
			add_thread(portrait, tasks, tid);
		closedir(tasks);
	}
	if (!caller->privileged && !thread_belongs_to(portrait->witness, caller->uid, caller->gid))
		portrait_free(portrait);
	portrait->fingerprint |= 1;
	return !portrait->failed;
}

void portrait_free(struct portrait *portrait)
{
	for (size_t i = 0; i < portrait->region_count; i++)
		free((char *)portrait->regions[i].name);
	free(portrait->regions);
	free(portrait->threads);
	*portrait = (struct portrait){ 0 };
}

static void add_relative(struct pairmap *family, pid_t pid)
{
	char *status = status_read(pid);
	struct relative *relative = status ? pairmap_add(family, (uint64_t)pid, 0) : NULL;

	if (relative)
		*relative = (struct relative){ pid, (pid_t)status_number(status, "PPid", 10) };
	free(status);
}

static bool descends(const struct pairmap *family, const struct relative *relative, pid_t ancestor)
{
	for (unsigned i = 0; relative && i < MAX_GENERATIONS; i++) {
		if (relative->pid == ancestor)
			return true;
		relative = pairmap_find(family, (uint64_t)relative->parent, 0);
	}
	return false;
}

/* A process that is missed here is described when its first sample is collected. */
void census_visit(pid_t ancestor, void (*visit)(pid_t pid, void *context), void *context)
{
	struct pairmap family = PAIRMAP_OF(struct relative);
	const struct relative *relative;
	DIR *processes = opendir("/proc");

	if (!processes)
		return;
	for (pid_t pid; (pid = next_id(processes));)
		if (ancestor)
			add_relative(&family, pid);
		else
			visit(pid, context);
	closedir(processes);
	for (size_t i = 0; (relative = pairmap_next(&family, &i));)
		if (descends(&family, relative, ancestor))
			visit(relative->pid, context);
	pairmap_clear(&family);
}

#include "pmc/sample/dso.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/path.h"
#include "pmc/base/procfs.h"
#include "pmc/base/text.h"
#include "pmc/sample/limits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static const char deleted[] = " (deleted)";
static atomic_uint all_handles;

static bool statx_cached(int directory, const char *path, struct statx *file)
{
	return statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
		     STATX_BASIC_STATS | STATX_MNT_ID, file) == 0;
}

/*
 * Counts `fd` against the limits and returns it, or closes it and returns -1 with errno set. A
 * descriptor inside pmcfs is refused, since it would make umount fail.
 */
static int hold_fd(struct dsos *dsos, int fd, unsigned limit, struct statx *file)
{
	if (fd < 0)
		return -1;
	errno = EPERM;
	if (dsos->handles >= limit || all_handles >= MAX_HANDLES_IN_DAEMON ||
	    !statx_cached(fd, "", file) ||
	    path_device_is_own(makedev(file->stx_dev_major, file->stx_dev_minor))) {
		close(fd);
		return -1;
	}
	dsos->handles++;
	all_handles++;
	return fd;
}

static void release_fd(struct dsos *dsos, int fd)
{
	if (fd < 0)
		return;
	close(fd);
	dsos->handles--;
	all_handles--;
}

/* A mount namespace is torn down when its last process exits, so /tmp needs its own handle. */
static int open_tmp(int root)
{
	const struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				      .resolve = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, root, "tmp", &how, sizeof(how));
}

/* Returns NULL with errno set on failure. */
static const struct process_root *add_root(struct dsos *dsos, const char *path)
{
	struct statx top, tmp;
	const int fd = hold_fd(dsos, open(path, O_PATH | O_CLOEXEC), MAX_HANDLES_FOR_ROOTS, &top);

	if (fd < 0)
		return NULL;

	const int tmp_fd = hold_fd(dsos, open_tmp(fd), MAX_HANDLES_FOR_ROOTS, &tmp);
	struct process_root *root = tmp_fd < 0 && is_shortage(errno) ? NULL : malloc(sizeof(*root));
	if (!root) {
		release_fd(dsos, fd);
		release_fd(dsos, tmp_fd);
		return NULL;
	}
	*root = (struct process_root){ dsos->roots, top.stx_mnt_id, top.stx_ino, fd, tmp_fd };
	dsos->roots = root;
	return root;
}

bool dsos_find_root(struct dsos *dsos, pid_t thread, const struct process_root **root)
{
	struct statx own, theirs;
	const char *path = PROC_PATH(thread, "root");

	if (!statx_cached(AT_FDCWD, path, &theirs) || !statx_cached(AT_FDCWD, "/", &own))
		return !is_shortage(errno);
	if (theirs.stx_mnt_id == own.stx_mnt_id && theirs.stx_ino == own.stx_ino) {
		*root = NULL;
		return true;
	}

	const struct process_root *found = dsos->roots;
	while (found && (found->mount != theirs.stx_mnt_id || found->inode != theirs.stx_ino))
		found = found->next;
	if (!found && !(found = add_root(dsos, path)))
		return !is_shortage(errno);
	*root = found;
	return true;
}

static uint64_t timestamp_ns(struct statx_timestamp time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Holds the mapped file open through /proc/PID/map_files, if possible. False if is_shortage. */
static bool pin(struct dsos *dsos, struct dso *dso, const struct region *region, pid_t thread)
{
	struct statx file;
	char path[80];

	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
		 region->start, region->end);
	const int fd = hold_fd(dsos, open(path, O_PATH | O_CLOEXEC), MAX_HANDLES_FOR_FILES, &file);
	if (fd < 0)
		return !is_shortage(errno);
	if (file.stx_ino != dso->inode || !S_ISREG(file.stx_mode)) {
		release_fd(dsos, fd);
		return true;
	}
	dso->modified_ns = timestamp_ns(file.stx_mtime);
	dso->changed_ns = timestamp_ns(file.stx_nlink ? file.stx_ctime : file.stx_mtime);
	dso->pin = fd;
	return true;
}

bool region_is_jit(const struct region *region)
{
	static const char *const prefixes[] = {
		"//anon", "[anon",     "[heap",		 "[stack",
		"/SYSV",  "/dev/zero", "/anon_hugepage", "/memfd:"
	};

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (skip_prefix(region->name, prefixes[i]))
			return true;
	return *region->name == '\0';
}

/*
 * Finds the PID in the name of /tmp/perf-PID.map, and the file's expected owner. For a process that
 * has exited, they are `pid` and root. False if is_shortage.
 */
static bool identify_jit(struct dso *key, pid_t pid)
{
	uint64_t pids[33];
	char *status = status_read(pid);

	if (!status && is_shortage(errno))
		return false;

	const size_t levels = status ? status_numbers(status, "NStgid", 10, pids, 33) : 0;

	key->kind = DSO_JIT;
	key->path = "//anon";
	key->jit_pid = levels ? (pid_t)pids[levels - 1] : pid;
	key->jit_owner = status ? (uid_t)status_number(status, "Uid", 10) : 0;
	free(status);
	return true;
}

static int compare_dsos(const void *left, const void *right)
{
	const struct dso *a = left, *b = right;
	const uint64_t keys[2][5] = {
		{ a->inode, a->device, (uintptr_t)a->root, (uint64_t)a->jit_pid, a->jit_owner },
		{ b->inode, b->device, (uintptr_t)b->root, (uint64_t)b->jit_pid, b->jit_owner },
	};
	const int order = memcmp(keys[0], keys[1], sizeof(keys[0]));

	return order ? order : strcmp(a->path, b->path);
}

static struct dso *intern(struct dsos *dsos, const struct dso *key)
{
	struct dso **found = tfind(key, &dsos->tree, compare_dsos);
	if (found)
		return *found;

	const size_t path_size = strlen(key->path) + 1;
	struct dso *dso = malloc(sizeof(*dso) + path_size);
	if (!dso)
		return NULL;
	*dso = *key;
	dso->path = memcpy(dso + 1, key->path, path_size);
	if (!tsearch(dso, &dsos->tree, compare_dsos)) {
		free(dso);
		return NULL;
	}
	dsos->bytes += sizeof(*dso) + path_size;
	return dso;
}

const struct dso *dsos_add(struct dsos *dsos, const struct region *region,
			   const struct mapping_task *task)
{
	struct dso key = { DSO_NAMELESS, task->root, .chooser = task->chooser, .pin = -1 };
	char path[PATH_MAX];
	const char *suffix = strrchr(region->name, ' ');
	const bool is_deleted = suffix && strcmp(suffix, deleted) == 0;

	snprintf(path, sizeof(path), "%.*s", is_deleted ? (int)(suffix - region->name) : PATH_MAX,
		 region->name);
	key.path = path;
	if (region_is_jit(region)) {
		if (!identify_jit(&key, task->thread))
			return NULL;
	} else if (*path == '/' && !path_device_is_own(region->device)) {
		key.kind = DSO_FILE;
		key.device = region->device;
		key.inode = region->inode;
	}

	struct dso *dso = intern(dsos, &key);
	const bool needs_pin = task->root || is_deleted; /* the path may not find it later */
	if (dso && dso->kind == DSO_FILE && dso->pin < 0 && (needs_pin || task->always_pin) &&
	    !pin(dsos, dso, region, task->thread) && needs_pin)
		return NULL;
	return dso;
}

static void free_dso(void *item)
{
	struct dso *dso = item;

	if (dso->pin >= 0)
		close(dso->pin);
	free(dso);
}

void dsos_free(struct dsos *dsos)
{
	for (struct process_root *root = dsos->roots, *next; root; root = next) {
		next = root->next;
		release_fd(dsos, root->fd);
		release_fd(dsos, root->tmp);
		free(root);
	}
	tdestroy(dsos->tree, free_dso);
	all_handles -= dsos->handles;
	*dsos = (struct dsos){ 0 };
}

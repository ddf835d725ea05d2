#include "pmc/sample/dso.h"

#include "pmc/base/array.h"
#include "pmc/base/caller.h"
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

static bool describe(int directory, const char *path, struct statx *file)
{
	return statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
		     STATX_BASIC_STATS | STATX_MNT_ID, file) == 0;
}

/*
 * Returns `fd` if it may be kept, or -1 with errno set. A handle inside pmcfs would keep that from
 * being unmounted.
 */
static int keep(struct programs *programs, int fd, unsigned limit, struct statx *file)
{
	if (fd < 0)
		return -1;
	errno = EPERM;
	if (programs->handles >= limit || all_handles >= MAX_HANDLES_IN_DAEMON ||
	    !describe(fd, "", file) ||
	    path_device_is_own(makedev(file->stx_dev_major, file->stx_dev_minor))) {
		close(fd);
		return -1;
	}
	programs->handles++;
	all_handles++;
	return fd;
}

static void release(struct programs *programs, int fd)
{
	if (fd < 0)
		return;
	close(fd);
	programs->handles--;
	all_handles--;
}

/* A namespace's mounts come apart when its last process exits, so /tmp needs its own handle. */
static int open_tmp(int root)
{
	const struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				      .resolve = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, root, "tmp", &how, sizeof(how));
}

/* NULL sets errno. */
static const struct root *add_root(struct programs *programs, const char *path)
{
	struct statx top, tmp;
	const int fd = keep(programs, open(path, O_PATH | O_CLOEXEC), MAX_HANDLES_FOR_ROOTS, &top);

	if (fd < 0)
		return NULL;

	const int tmp_fd = keep(programs, open_tmp(fd), MAX_HANDLES_FOR_ROOTS, &tmp);
	struct root *root = tmp_fd < 0 && is_shortage(errno) ? NULL : malloc(sizeof(*root));
	if (!root) {
		release(programs, fd);
		release(programs, tmp_fd);
		return NULL;
	}
	*root = (struct root){ programs->roots, top.stx_mnt_id, top.stx_ino, fd, tmp_fd };
	programs->roots = root;
	return root;
}

bool programs_find_root(struct programs *programs, pid_t thread, const struct root **root)
{
	struct statx own, theirs;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/root", thread);
	if (!describe(AT_FDCWD, path, &theirs) || !describe(AT_FDCWD, "/", &own))
		return !is_shortage(errno);
	if (theirs.stx_mnt_id == own.stx_mnt_id && theirs.stx_ino == own.stx_ino) {
		*root = NULL;
		return true;
	}

	const struct root *found = programs->roots;
	while (found && (found->mount != theirs.stx_mnt_id || found->inode != theirs.stx_ino))
		found = found->next;
	if (!found && !(found = add_root(programs, path)))
		return !is_shortage(errno);
	*root = found;
	return true;
}

static uint64_t timestamp_ns(struct statx_timestamp time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* False means a shortage. */
static bool pin(struct programs *programs, struct program *program, const struct region *region,
		pid_t thread)
{
	struct statx file;
	char path[80];

	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
		 region->start, region->end);
	const int fd = keep(programs, open(path, O_PATH | O_CLOEXEC), MAX_HANDLES_FOR_FILES, &file);
	if (fd < 0)
		return !is_shortage(errno);
	if (file.stx_ino != program->inode || !S_ISREG(file.stx_mode)) {
		release(programs, fd);
		return true;
	}
	program->modified_ns = timestamp_ns(file.stx_mtime);
	program->changed_ns = timestamp_ns(file.stx_nlink ? file.stx_ctime : file.stx_mtime);
	program->pin = fd;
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

/* If the process has gone, its ids are taken to be the daemon's view and root's. False means a
 * shortage. */
static bool identify_jit(struct program *key, pid_t pid)
{
	uint64_t pids[33];
	char *status = status_read(pid);

	if (!status && is_shortage(errno))
		return false;

	const size_t levels = status ? status_numbers(status, "NStgid", 10, pids, 33) : 0;

	key->kind = PROGRAM_JIT;
	key->path = "//anon";
	key->jit_pid = levels ? (pid_t)pids[levels - 1] : pid;
	key->jit_owner = status ? (uid_t)status_number(status, "Uid", 10) : 0;
	free(status);
	return true;
}

static int compare_programs(const void *left, const void *right)
{
	const struct program *a = left, *b = right;
	const uint64_t keys[2][5] = {
		{ a->inode, a->device, (uintptr_t)a->root, (uint64_t)a->jit_pid, a->jit_owner },
		{ b->inode, b->device, (uintptr_t)b->root, (uint64_t)b->jit_pid, b->jit_owner },
	};
	const int order = memcmp(keys[0], keys[1], sizeof(keys[0]));

	return order ? order : strcmp(a->path, b->path);
}

static struct program *intern(struct programs *programs, const struct program *key)
{
	struct program **found = tfind(key, &programs->tree, compare_programs);
	if (found)
		return *found;

	const size_t path_size = strlen(key->path) + 1;
	struct program *program = malloc(sizeof(*program) + path_size);
	if (!program)
		return NULL;
	*program = *key;
	program->path = memcpy(program + 1, key->path, path_size);
	if (!tsearch(program, &programs->tree, compare_programs)) {
		free(program);
		return NULL;
	}
	programs->bytes += sizeof(*program) + path_size;
	return program;
}

const struct program *programs_add(struct programs *programs, const struct region *region,
				   const struct mapper *mapper)
{
	struct program key = { PROGRAM_NAMELESS, mapper->root, .chooser = mapper->chooser,
			       .pin = -1 };
	char path[PATH_MAX];
	const char *suffix = strrchr(region->name, ' ');
	const bool is_deleted = suffix && strcmp(suffix, deleted) == 0;

	snprintf(path, sizeof(path), "%.*s", is_deleted ? (int)(suffix - region->name) : PATH_MAX,
		 region->name);
	key.path = path;
	if (region_is_jit(region)) {
		if (!identify_jit(&key, mapper->thread))
			return NULL;
	} else if (*path == '/' && !path_device_is_own(region->device)) {
		key.kind = PROGRAM_FILE;
		key.device = region->device;
		key.inode = region->inode;
	}

	struct program *program = intern(programs, &key);
	const bool needs_pin = mapper->root || is_deleted; /* its path may lead nowhere */
	if (program && program->kind == PROGRAM_FILE && program->pin < 0 &&
	    (needs_pin || mapper->always_pin) && !pin(programs, program, region, mapper->thread) &&
	    needs_pin)
		return NULL;
	return program;
}

static void free_program(void *item)
{
	struct program *program = item;

	if (program->pin >= 0)
		close(program->pin);
	free(program);
}

void programs_free(struct programs *programs)
{
	for (struct root *root = programs->roots, *next; root; root = next) {
		next = root->next;
		release(programs, root->fd);
		release(programs, root->tmp);
		free(root);
	}
	tdestroy(programs->tree, free_program);
	all_handles -= programs->handles;
	*programs = (struct programs){ 0 };
}

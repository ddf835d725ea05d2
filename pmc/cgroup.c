#include "pmc/cgroup.h"

#include "pmc/base/path.h"
#include "pmc/interest.h"
#include "pmc/monitor.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Whoever owns this file of a cgroup may target it. */
#define OWNER_FILE "cgroup.procs"

static pthread_mutex_t root_lock = PTHREAD_MUTEX_INITIALIZER;
/* Set once, before any cgroup target exists. */
static char root_path[PATH_MAX - MAX_CGROUP_PATH - 2];
static int root_fd = -1;

static void open_root(FILE *mounts)
{
	char line[2 * PATH_MAX];
	struct mntent mount;

	while (root_fd < 0 && getmntent_r(mounts, &mount, line, sizeof(line))) {
		if (strcmp(mount.mnt_type, "cgroup2") != 0)
			continue;
		snprintf(root_path, sizeof(root_path), "%s", mount.mnt_dir);
		root_fd = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
}

static int find_root(struct error *err)
{
	int result = 0;

	pthread_mutex_lock(&root_lock);
	if (root_fd < 0) {
		FILE *mounts = setmntent("/proc/self/mounts", "re");

		if (mounts) {
			open_root(mounts);
			endmntent(mounts);
		}
		if (!mounts)
			result = fail_errno(err, "cannot read /proc/self/mounts");
		else if (root_fd < 0)
			result = fail(err, EOPNOTSUPP, "cgroup v2 is not mounted; mount it first");
	}
	pthread_mutex_unlock(&root_lock);
	return result;
}

/* Nothing but cgroupfs is touched, so this cannot hang and may run under a lock. */
static int open_below_root(const char *path)
{
	const struct open_how how = {
		.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
	};

	return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}

static bool may_target(int from, const char *cgroup, const struct caller *caller)
{
	char path[PATH_MAX];
	struct stat procs;

	snprintf(path, sizeof(path), "%s/" OWNER_FILE, cgroup);
	return caller->privileged ||
	       (fstatat(from, path, &procs, 0) == 0 && procs.st_uid == caller->uid);
}

/* The walk to the last directory of a path that exists, made with the caller's credentials. */
struct walk {
	char path[PATH_MAX];
	size_t found_length;
	int root, found;
	long filesystem;
	struct error err;
};

static void walk_path(void *job)
{
	struct walk *walk = job;
	char prefix[PATH_MAX];
	struct statfs filesystem;

	memcpy(prefix, walk->path, sizeof(prefix));
	while ((walk->found = path_open(walk->root, *prefix ? prefix : "/", S_IFDIR, &walk->err)) <
		       0 &&
	       walk->err.code == ENOENT && *prefix)
		*strrchr(prefix, '/') = '\0';
	walk->found_length = strlen(prefix);
	if (walk->found >= 0 && fstatfs(walk->found, &filesystem) == 0)
		walk->filesystem = filesystem.f_type;
}

static void walk_free(void *job)
{
	struct walk *walk = job;

	close(walk->root);
	close(walk->found);
	free(walk);
}

static struct walk *walk_to(const char *path, bool from_cgroup_root, const struct caller *caller,
			    struct error *err)
{
	struct walk *walk = allocate(sizeof(*walk), err);

	if (!walk)
		return NULL;
	snprintf(walk->path, sizeof(walk->path), "%s%s%s", from_cgroup_root ? root_path : "",
		 *path == '/' ? "" : "/", path);
	walk->found = -1;
	walk->root = root_open(0, err);
	if (walk->root >= 0 && caller_run(caller, walk_path, walk_free, walk, err) < 0)
		return NULL;
	if (walk->found >= 0)
		return walk;
	if (walk->root >= 0)
		*err = walk->err;
	walk_free(walk);
	return NULL;
}

/* Adds a path's components to `out`, which ends up with no empty or dot ones. */
static int add_components(struct text *out, const char *path, struct error *err)
{
	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");
		if (length == 2 && strncmp(path, "..", 2) == 0)
			return fail(err, EINVAL,
				    "\"..\" cannot follow a cgroup that does not exist");
		if (length > NAME_MAX)
			return fail(err, E2BIG, "a cgroup's name is at most %d bytes", NAME_MAX);
		if (length == 1 && *path == '.')
			continue;
		text_add(out, out->length ? "/" : "");
		text_append(out, path, length);
	}
	return 0;
}

static int name_from_root(const struct walk *walk, const struct caller *caller, struct text *out,
			  struct error *err)
{
	const size_t root_length = strlen(root_path);
	char link[32], found[PATH_MAX] = "";

	if (walk->filesystem == CGROUP_SUPER_MAGIC)
		return fail(err, EINVAL, "%s is in cgroup v1; name a cgroup v2 directory, under %s",
			    walk->path, root_path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", walk->found);
	if (readlink(link, found, sizeof(found) - 1) < 0)
		return fail_errno(err, "cannot resolve %s", walk->path);
	if (walk->filesystem != CGROUP2_SUPER_MAGIC ||
	    strncmp(found, root_path, root_length) != 0 ||
	    (found[root_length] && found[root_length] != '/'))
		return fail(err, walk->path[walk->found_length] ? ENOENT : EINVAL,
			    "%s is not a cgroup; name a directory under %s, or a relative path",
			    walk->path, root_path);
	if (!caller->absent && !may_target(walk->found, ".", caller))
		return fail(err, EPERM,
			    "%s/cgroup.procs is not yours; ask root to set this bank's target",
			    found);
	if (add_components(out, found + root_length, err) < 0 ||
	    add_components(out, walk->path + walk->found_length, err) < 0)
		return -1;
	if (out->length > MAX_CGROUP_PATH)
		return fail(err, E2BIG, "a cgroup's path is at most %d bytes", MAX_CGROUP_PATH);
	/* A link may lead to a name that no command could spell, and so none could save. */
	for (size_t at = 0, step; at < out->length; at += step)
		if (!(step = strchr("\t\n", out->data[at]) ? 1 : printable_length(out->data + at)))
			return fail(err, EINVAL, "%s has a name that is not text; rename it",
				    found);
	text_add(out, out->length ? "" : ".");
	return out->failed ? fail_memory(err) : 0;
}

/* /proc/PID/cgroup prints paths that start with a slash, yet start at the cgroup root. */
static bool starts_at_cgroup_root(const char *path)
{
	char top[NAME_MAX + 1];

	if (*path != '/')
		return true;
	snprintf(top, sizeof(top), "%.*s", (int)strcspn(path + 1, "/"), path + 1);
	if (!*top)
		return !path[1];
	return !skip_prefix(path, root_path) &&
	       (faccessat(root_fd, top, F_OK, 0) == 0 || fnmatch("*.slice", top, 0) == 0);
}

char *cgroup_resolve(const char *path, const struct caller *caller, struct error *err)
{
	struct text name = { 0 };

	if (strlen(path) > MAX_CGROUP_PATH) {
		error_set(err, E2BIG, "a cgroup's path is at most %d bytes", MAX_CGROUP_PATH);
		return NULL;
	}
	if (find_root(err) < 0)
		return NULL;
	struct walk *walk = walk_to(path, starts_at_cgroup_root(path), caller, err);
	if (!walk)
		return NULL;
	if (name_from_root(walk, caller, &name, err) < 0)
		text_free(&name);
	walk_free(walk);
	return name.data;
}

int cgroup_open(const struct target *target, uint64_t *id, struct error *err)
{
	const int fd = open_below_root(target->cgroup);
	struct stat directory;

	*id = 0;
	if (fd < 0)
		return fail_errno(err, "cannot open cgroup %s", target->cgroup);
	if (fstat(fd, &directory) < 0 || !may_target(fd, ".", &target->chooser)) {
		close(fd);
		return fail(err, ENOENT, "cgroup %s belongs to somebody else", target->cgroup);
	}
	*id = directory.st_ino;
	return fd;
}

/* It takes no descriptor, so that a shortage of those cannot look like a cgroup that has gone. */
uint64_t cgroup_id(const struct target *target)
{
	struct stat directory;

	if (fstatat(root_fd, target->cgroup, &directory, 0) < 0 || !S_ISDIR(directory.st_mode) ||
	    !may_target(root_fd, target->cgroup, &target->chooser))
		return 0;
	return directory.st_ino;
}

struct interest *cgroup_interest(const struct target *target, struct error *err)
{
	return interest_create(target->cgroup, target->chooser.privileged ? NULL : OWNER_FILE, err);
}

int cgroup_monitor(const struct target *target, struct error *err)
{
	char path[PATH_MAX];

	/* The cgroup itself is watched only for its owner, which does not matter to root. */
	snprintf(path, sizeof(path), "%s/%s%s", root_path, target->cgroup,
		 target->chooser.privileged ? "" : "/");
	for (char *end = path + strlen(root_path); end; end = strchr(end + 1, '/')) {
		*end = '\0';
		if (monitor_directory(path) < 0)
			return errno == ENOENT ? 0 : fail_errno(err, "cannot watch %s", path);
		*end = '/';
	}
	return 0;
}

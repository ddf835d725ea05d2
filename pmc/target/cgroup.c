#include "pmc/target/cgroup.h"

#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/path.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"
#include "pmc/target/cgroup_watch.h"
#include "pmc/target/monitor.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The owner of this file, as after delegation, may target the cgroup. */
#define OWNER_FILE "cgroup.procs"

static pthread_mutex_t root_lock = PTHREAD_MUTEX_INITIALIZER;
/* Set once, before any cgroup target exists. */
static char root_path[PATH_MAX - MAX_CGROUP_PATH - 2];
static int root_fd = -1;

/* Returns ENOENT if no cgroup v2 mount can be opened, or another errno, or 0. */
static int open_root(FILE *mounts)
{
	char line[2 * PATH_MAX];
	struct mntent mount;

	while (getmntent_r(mounts, &mount, line, sizeof(line))) {
		if (strcmp(mount.mnt_type, "cgroup2") != 0)
			continue;
		snprintf(root_path, sizeof(root_path), "%s", mount.mnt_dir);
		root_fd = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (root_fd >= 0 || is_shortage(errno))
			return root_fd < 0 ? errno : 0;
	}
	return ferror(mounts) ? errno : ENOENT;
}

const char *cgroup_root(struct error *err)
{
	int code = 0;

	GUARD(&root_lock);
	if (root_fd < 0) {
		FILE *mounts = setmntent("/proc/self/mounts", "re");

		code = mounts ? open_root(mounts) : errno;
		if (mounts)
			endmntent(mounts);
	}
	if ((errno = code) == ENOENT)
		error_set(err, EOPNOTSUPP, "cgroup v2 is not mounted; mount it first");
	else if (code)
		error_set_errno(err, "cannot find where cgroup v2 is mounted");
	return code ? NULL : root_path;
}

/* Nothing but cgroupfs is touched, so this cannot hang and may run under a lock. */
static int open_below_root(const char *path)
{
	return path_resolve(root_fd, path, O_RDONLY | O_DIRECTORY,
			    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

int cgroup_check_owner(int from, const char *cgroup, const struct caller *caller)
{
	char path[PATH_MAX];
	struct stat procs;

	if (caller->privileged)
		return 0;
	snprintf(path, sizeof(path), "%s/" OWNER_FILE, cgroup);
	if (fstatat(from, path, &procs, 0) < 0)
		return errno;
	return procs.st_uid == caller->uid ? 0 : EPERM;
}

int cgroup_open(const struct target *target, uint64_t *id, struct error *err)
{
	const int fd = open_below_root(target->cgroup);
	struct stat directory;

	*id = 0;
	if (fd < 0)
		return fail_errno(err, "cannot open cgroup %s", target->cgroup);
	const int code =
		fstat(fd, &directory) < 0 ? errno : cgroup_check_owner(fd, ".", &target->chooser);
	if (code) {
		close(fd);
		return is_shortage(code) ? fail_shortage(err, code)
					 : fail(err, ENOENT, "cgroup %s belongs to somebody else",
						target->cgroup);
	}
	*id = directory.st_ino;
	return fd;
}

/* Opens no descriptor, so that EMFILE cannot look like a removed cgroup. */
uint64_t cgroup_id(const struct target *target)
{
	struct stat directory;

	if (fstatat(root_fd, target->cgroup, &directory, 0) < 0 || !S_ISDIR(directory.st_mode) ||
	    cgroup_check_owner(root_fd, target->cgroup, &target->chooser) != 0)
		return 0;
	return directory.st_ino;
}

struct cgroup_watch *cgroup_make_watch(const struct target *target, struct error *err)
{
	return cgroup_watch_create(target->cgroup, target->chooser.privileged ? NULL : OWNER_FILE,
				   err);
}

static int fail_watch(const char *path, struct error *err)
{
	if (errno == ENOSPC)
		return fail(err, ENOSPC,
			    "pmcfs is short of inotify watches; raise the limit in "
			    "fs.inotify.max_user_watches");
	return fail_errno(err, "cannot watch %s", path);
}

int cgroup_monitor(const struct target *target, struct error *err)
{
	char path[PATH_MAX];
	size_t depth = 0;

	/* The cgroup itself is watched only for its owner, which does not matter to root. */
	snprintf(path, sizeof(path), "%s/%s%s", root_path, target->cgroup,
		 target->chooser.privileged ? "" : "/");
	for (char *end = path + strlen(root_path); end; end = strchr(end + 1, '/')) {
		*end = '\0';
		const int wd = monitor_directory(path);
		if (wd < 0)
			return errno == ENOENT ? 0 : fail_watch(path, err);
		cgroup_watch_set_wd(target->watch, depth++, wd);
		*end = '/';
	}
	return 0;
}

/* The key must be on the file's first line. */
static bool read_first_value(int cgroup, const char *file, const char *key, uint64_t *value)
{
	char text[1024];

	return file_read(text, sizeof(text), "/proc/self/fd/%d/%s", cgroup, file) == 0 &&
	       number_scan_after(text, key, value);
}

/* cpu.stat advances only at a tick or a context switch, so a populated cgroup counts as used. */
bool cgroup_is_unused(const struct target *target, uint64_t id, uint64_t *used_ns)
{
	uint64_t found_id, populated = 1, used_us = 0;
	struct error ignored;
	const int cgroup = cgroup_open(target, &found_id, &ignored);

	if (cgroup < 0)
		return false;
	const bool known = found_id == id &&
			   read_first_value(cgroup, "cgroup.events", "populated ", &populated) &&
			   read_first_value(cgroup, "cpu.stat", "usage_usec ", &used_us);
	close(cgroup);
	*used_ns = used_us * NS_PER_US;
	return known && !populated && used_us == 0;
}

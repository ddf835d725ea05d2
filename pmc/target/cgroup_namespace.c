#include "pmc/target/cgroup_namespace.h"

#include "pmc/base/path.h"
#include "pmc/base/procfs.h"
#include "pmc/base/text.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#define REMEDY "give the cgroup's full path, under your own mount of cgroup v2"

/* The thread's v2 cgroup, relative to the reader's cgroup namespace. The root is "". */
static int read_cgroup(pid_t thread, char path[PATH_MAX], struct error *err)
{
	char *lines = proc_read(AT_FDCWD, PROC_PATH(thread, "cgroup"), NULL);

	if (!lines)
		return proc_fail(thread, err);
	const char *line = skip_prefix(lines, "0::") ? lines : strstr(lines, "\n0::");
	const char *own = line ? strchrnul(line, '/') : "";
	const int length = (int)strcspn(own, "\n");
	snprintf(path, PATH_MAX, "%.*s", length > 1 ? length : 0, own);
	free(lines);
	return 0;
}

/* The daemon's mount may be of a subtree, whose root is field 4 of mountinfo. Strips that. */
static int strip_mount_root(char path[PATH_MAX], struct error *err)
{
	char *mounts = proc_read(AT_FDCWD, "/proc/self/mountinfo", NULL);

	if (!mounts)
		return fail_errno(err, "cannot read /proc/self/mountinfo");
	const char *type = strstr(mounts, " - cgroup2 ");
	char *line = type ? memrchr(mounts, '\n', (size_t)(type - mounts)) : NULL;
	char *top = strchrnul(line ? line : mounts, '/');
	*strchrnul(top, ' ') = '\0';
	const size_t length = type && strcmp(top, "/") != 0 ? strlen(top) : 0;
	const bool below = strncmp(path, top, length) == 0 && strchr("/", path[length]);
	free(mounts);
	if (!below)
		return fail(err, EINVAL,
			    "%.100s/ is not in pmcfs's mount of cgroup v2 by that name; " REMEDY,
			    path);
	memmove(path, path + length, strlen(path + length) + 1);
	return 0;
}

int cgroup_of_caller(const struct caller *caller, char path[PATH_MAX], struct error *err)
{
	return read_cgroup(caller->thread ? caller->thread : getpid(), path, err) < 0
		       ? -1
		       : strip_mount_root(path, err);
}

/* The namespace's root is the thread's cgroup as seen from outside, less the suffix seen inside. */
static int read_root(pid_t thread, int theirs, int own, char root[PATH_MAX], struct error *err)
{
	char inside[PATH_MAX], again[PATH_MAX];

	if (read_cgroup(thread, root, err) < 0)
		return -1;
	if (setns(theirs, CLONE_NEWCGROUP) < 0)
		return is_shortage(errno)
			       ? fail_shortage(err, errno)
			       : fail(err, EINVAL,
				      "pmcfs may not enter your cgroup namespace; " REMEDY);
	const int result = read_cgroup(thread, inside, err);
	if (setns(own, CLONE_NEWCGROUP) < 0)
		return fail_errno(err, "cannot leave your cgroup namespace");
	if (result < 0 || read_cgroup(thread, again, err) < 0)
		return -1;
	const size_t length = strlen(root), below = strlen(inside);
	if (strcmp(root, again) != 0 || below > length ||
	    strcmp(root + length - below, inside) != 0)
		return fail(err, EINVAL,
			    "you are outside the root of your cgroup namespace; " REMEDY);
	root[length - below] = '\0';
	return 0;
}

/* Returns 1 and its root if the thread has another cgroup namespace than the daemon. */
static int find_root(pid_t thread, char root[PATH_MAX], struct error *err)
{
	const int own = open("/proc/self/ns/cgroup", O_RDONLY | O_CLOEXEC);

	if (own < 0)
		return fail_errno(err, "cannot open /proc/self/ns/cgroup");
	const int theirs = caller_open_link(AT_FDCWD, PROC_PATH(thread, "ns/cgroup"), O_RDONLY);
	int result = theirs < 0 ? proc_fail(thread, err) : !files_are_same(own, theirs);
	if (result > 0 && read_root(thread, theirs, own, root, err) < 0)
		result = -1;
	if (theirs >= 0)
		close(theirs);
	close(own);
	return result;
}

int cgroup_from_namespace(const struct caller *caller, char path[PATH_MAX], struct error *err)
{
	const bool relative = *path != '/';
	char whole[PATH_MAX] = "";
	const int foreign =
		caller->thread && !caller->restoring ? find_root(caller->thread, whole, err) : 0;
	const size_t length = strlen(whole);

	if (foreign < 0)
		return -1;
	if ((size_t)snprintf(whole + length, PATH_MAX - length, "%s%s", relative ? "/" : "",
			     path) >= PATH_MAX - length)
		return fail(err, E2BIG, "the root of your cgroup namespace has too long a path");
	memcpy(path, whole, PATH_MAX);
	return foreign || !relative ? strip_mount_root(path, err) : 0;
}

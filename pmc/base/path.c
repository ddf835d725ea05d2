#include "pmc/base/path.h"

#include "pmc/base/caller.h"
#include "pmc/base/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

static dev_t own_device;

int root_open(pid_t thread, struct error *err)
{
	const char *path = thread ? PROC_PATH(thread, "root") : "/";
	const int fd = caller_open_link(AT_FDCWD, path, O_PATH | O_DIRECTORY);

	if (fd < 0 && thread && errno == EACCES)
		return proc_fail(thread, err);
	return fd < 0 ? fail_errno(err, "cannot open %s", path) : fd;
}

void path_forbid_device(dev_t device)
{
	own_device = device;
}

bool path_device_is_own(dev_t device)
{
	return device == own_device;
}

static int fail_own_mount(const char *path, struct error *err)
{
	return fail(err, EINVAL, "%s is inside pmcfs itself", path);
}

static int check_type(int fd, const char *path, mode_t type, struct error *err)
{
	struct statx file;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) < 0)
		return fail_errno(err, "cannot open %s", path);
	if (path_device_is_own(makedev(file.stx_dev_major, file.stx_dev_minor)))
		return fail_own_mount(path, err);
	if ((file.stx_mode & S_IFMT) != type)
		return fail(err, EINVAL, "%s is not a %s", path,
			    type == S_IFDIR ? "directory" : "regular file");
	return 0;
}

/* A rename or mount anywhere gives EAGAIN to a cached walk, and to a confined one through "..". */
int path_resolve(int directory, const char *path, uint64_t flags, uint64_t resolve)
{
	const struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = resolve };
	int fd, tries = 0;

	do
		fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < 10);
	return fd;
}

int path_walk(int directory, const char *path, uint64_t resolve, struct error *err)
{
	const int handle = path_resolve(directory, path, O_PATH, resolve | RESOLVE_NO_MAGICLINKS);

	if (handle >= 0)
		return handle;
	if (errno == EDEADLK) /* pmcfs answers a lookup by one of its own threads with EDEADLK. */
		return fail_own_mount(path, err);
	if (errno == ELOOP || errno == EXDEV)
		return fail(err, errno,
			    "%.200s has a loop of links, or one that pmcfs cannot follow for you; "
			    "give the path that realpath prints",
			    path);
	return fail_errno(err, "cannot open %s", path);
}

int fd_reopen(int handle, int flags)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return open(link, flags | O_CLOEXEC);
}

void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

int path_reopen(int handle, const char *path, mode_t type, struct error *err)
{
	struct statfs system;

	if (handle < 0)
		return -1;
	int fd = check_type(handle, path, type, err);
	if (fd == 0 && type == S_IFDIR)
		return handle;
	/* procfs lets any thread of the daemon read the daemon's files, whatever its ids. */
	if (fd == 0 && fstatfs(handle, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
		fd = fail(err, EINVAL, "%s is one of /proc's own files", path);
	if (fd == 0 && (fd = fd_reopen(handle, O_RDONLY | O_NONBLOCK)) < 0)
		error_set_errno(err, "cannot read %s", path);
	close(handle);
	return fd;
}

int path_open(int root, const char *path, mode_t type, struct error *err)
{
	/* O_PATH first, because opening a device or a FIFO has effects of its own. */
	return path_reopen(path_walk(root, path, RESOLVE_IN_ROOT, err), path, type, err);
}

bool files_are_same(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

int path_of(int fd, char path[PATH_MAX])
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	const ssize_t length = readlink(link, path, PATH_MAX - 1);
	path[length < 0 ? 0 : length] = '\0';
	return length < 0 ? -1 : 0;
}

#include "pmc/base/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static dev_t own_device;

int root_open(pid_t thread, struct error *err)
{
	char path[32] = "/";

	if (thread)
		snprintf(path, sizeof(path), "/proc/%d/root", thread);
	const int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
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

int path_open(int root, const char *path, mode_t type, struct error *err)
{
	/* O_PATH first, because opening a device or a FIFO has effects of its own. */
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	char link[32];
	int handle, tries = 0;

	do /* A rename anywhere on the machine can disturb a walk through "..". */
		handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	while (handle < 0 && errno == EAGAIN && ++tries < 10);
	if (handle < 0) /* pmcfs answers its own threads' look-ups with EDEADLK. */
		return errno == EDEADLK ? fail_own_mount(path, err)
					: fail_errno(err, "cannot open %s", path);

	int fd = check_type(handle, path, type, err);
	if (fd == 0 && type == S_IFDIR)
		return handle;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	if (fd == 0 && (fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
		error_set_errno(err, "cannot read %s", path);
	close(handle);
	return fd;
}

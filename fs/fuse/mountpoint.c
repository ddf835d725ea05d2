#include "fs/fuse/mountpoint.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

int mountpoint_detach(char *path, struct error *err)
{
	char program[] = "fusermount3", flags[] = "-uzq", end[] = "--";
	char *const arguments[] = { program, flags, end, path, NULL };
	pid_t child;
	int status;

	if (umount2(path, MNT_DETACH) == 0 ||
	    (posix_spawnp(&child, program, NULL, NULL, arguments, environ) == 0 &&
	     waitpid(child, &status, 0) == child && status == 0))
		return 0;
	return fail(err, EPERM, "%s holds a dead mount that is not yours; have root umount it",
		    path);
}

/* AT_STATX_DONT_SYNC sends no FUSE request, which this daemon could not yet answer. */
static int stat_cached(const char *path, struct statx *file)
{
	return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, file);
}

static int prepare_mountpoint(char *path, struct error *err)
{
	struct statfs filesystem;
	struct statx file;

	/* Unlike stat, statfs cannot be answered from the kernel's cache. */
	while (statfs(path, &filesystem) < 0) {
		if (errno == ENOENT)
			return fail(err, ENOENT, "%s does not exist; make it with mkdir -p", path);
		if (errno != ENOTCONN && errno != ECONNABORTED)
			return fail_errno(err, "cannot mount on %s", path);
		if (mountpoint_detach(path, err) < 0)
			return -1;
	}
	if (stat_cached(path, &file) < 0)
		return fail_errno(err, "cannot mount on %s", path);
	if (filesystem.f_type == FUSE_SUPER_MAGIC && file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return fail(err, EBUSY, "%s is mounted already; use it, or umount it first", path);
	if (!S_ISDIR(file.stx_mode))
		return fail(err, ENOTDIR, "%s is not a directory; name one", path);
	return 0;
}

static int check_device(struct error *err)
{
	const int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return close(fd);
	if (errno == EACCES && geteuid() != 0)
		return fail(err, EACCES, "this user may not open /dev/fuse; run pmcfs as root");
	return fail(err, errno,
		    "cannot open /dev/fuse (%s); run modprobe fuse, or give the container that "
		    "device",
		    strerrordesc_np(errno));
}

int mountpoint_mount(struct fuse_session *session, char **path, dev_t *device, struct error *err)
{
	struct statx file;

	if (check_device(err) < 0 || prepare_mountpoint(*path, err) < 0)
		return -1;
	char *absolute = realpath(*path, NULL);
	if (!absolute)
		return fail_errno(err, "cannot mount on %s", *path);
	free(*path);
	*path = absolute;

	if (fuse_session_mount(session, absolute) < 0)
		return fail(
			err, EPERM,
			"not allowed to mount on %s; run pmcfs as root with CAP_SYS_ADMIN, or on a "
			"directory of your own with fuse3 installed",
			absolute);
	if (stat_cached(absolute, &file) < 0)
		return fail_errno(err, "cannot find the mount on %s", absolute);
	*device = makedev(file.stx_dev_major, file.stx_dev_minor);
	return 0;
}

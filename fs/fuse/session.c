#include "fs/fuse/session.h"

#include "fs/fuse/directory.h"
#include "fs/fuse/handle.h"
#include "fs/fuse/inode.h"
#include "fs/fuse/locks.h"
#include "fs/fuse/mountpoint.h"
#include "fs/fuse/reading.h"
#include "fs/fuse/snapshot.h"
#include "fs/fuse/stream.h"
#include "fs/fuse/workers.h"
#include "fs/fuse/writing.h"
#include "fs/tree/settings.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct fuse_session *session;

const struct tree_hooks session_hooks = { streams_wake, snapshots_expire,
					  inodes_forget_attributes };

static void negotiate(void *unused, struct fuse_conn_info *connection)
{
	(void)unused;
	reading_set_protocol(connection->proto_minor);
	/* An image never changes while it is open, and requests are too small to splice. */
	connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
	/* With FUSE_ATOMIC_O_TRUNC the kernel zeroes i_size, and splice would find nothing. */
	connection->want &= ~(unsigned)FUSE_CAP_ATOMIC_O_TRUNC;
}

static const struct fuse_lowlevel_ops operations = {
	.init = negotiate,
	.lookup = directory_lookup,
	.forget = inode_forget,
	.getattr = directory_getattr,
	.setattr = directory_setattr,
	.mkdir = directory_mkdir,
	.rmdir = directory_rmdir,
	.mknod = directory_mknod,
	.unlink = directory_unlink,
	.opendir = handle_open,
	.readdir = reading_readdir,
	.releasedir = handle_release,
	.open = handle_open,
	.read = reading_read,
	.write = writing_write,
	.flush = writing_flush,
	.flock = locks_flock,
	.getlk = locks_getlk,
	.setlk = locks_setlk,
	.poll = reading_poll,
	.release = handle_release,
};

static int create_and_mount(struct fuse_args *args, struct error *err)
{
	if (fuse_opt_add_arg(args, "-osubtype=pmcfs,fsname=pmcfs,default_permissions") < 0 ||
	    (settings.daemon_uid == 0 && fuse_opt_add_arg(args, "-oallow_other") < 0))
		return fail_memory(err);
	session = fuse_session_new(args, &operations, sizeof(operations), NULL);
	if (!session)
		return fail(err, EINVAL, "bad options; see pmcfs --help");
	inodes_use(session);
	workers_catch_signals();
	return mountpoint_mount(session, &settings.mountpoint, err);
}

/* libfuse and fusermount3 print their errors. The first line is added to `err` instead. */
int session_open(struct fuse_args *args, struct error *err)
{
	const int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	const int complaints = memfd_create("complaints", MFD_CLOEXEC);
	char complaint[200] = "";
	struct error cause;

	dup2(complaints, STDERR_FILENO);
	const int result = create_and_mount(args, &cause);
	dup2(saved, STDERR_FILENO);
	if (result < 0 && pread(complaints, complaint, sizeof(complaint) - 1, 0) > 0)
		error_set(err, cause.code, "%s (%.*s)", cause.text, (int)strcspn(complaint, "\n"),
			  complaint);
	else if (result < 0)
		*err = cause;
	close(complaints);
	close(saved);
	return result;
}

int session_serve(struct error *err)
{
	return workers_serve(session, err);
}

void session_close(void)
{
	if (!session)
		return;
	handles_close_all();
	inodes_use(NULL);
	fuse_session_unmount(session);
	fuse_session_destroy(session);
	session = NULL;
}

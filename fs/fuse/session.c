#include "fs/fuse/session.h"

#include "fs/fuse/device.h"
#include "fs/fuse/directory.h"
#include "fs/fuse/handle.h"
#include "fs/fuse/inode.h"
#include "fs/fuse/locks.h"
#include "fs/fuse/mountpoint.h"
#include "fs/fuse/reading.h"
#include "fs/fuse/records.h"
#include "fs/fuse/restart.h"
#include "fs/fuse/snapshot.h"
#include "fs/fuse/stream.h"
#include "fs/fuse/workers.h"
#include "fs/fuse/writing.h"
#include "fs/tree/settings.h"
#include "pmc/base/log.h"
#include "pmc/base/path.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static struct fuse_session *session;
static struct text arguments; /* for libfuse, each with its NUL */
static dev_t mount_device;
static bool is_adopted;

const struct tree_hooks session_hooks = { streams_wake, snapshots_expire, inodes_forget_attributes,
					  restart_ask };

static void negotiate(void *unused, struct fuse_conn_info *connection)
{
	(void)unused;
	reading_set_protocol(connection->proto_minor);
	connection->max_write = MIN(connection->max_write, (unsigned)MAX_WRITE);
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

static int create(struct error *err)
{
	struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
	bool failed = arguments.failed;

	for (size_t at = 0; !failed && at < arguments.length; at += strlen(arguments.data + at) + 1)
		failed = fuse_opt_add_arg(&args, arguments.data + at) < 0;
	if (!failed &&
	    fuse_opt_add_arg(&args, "-osubtype=pmcfs,fsname=pmcfs,default_permissions") == 0 &&
	    (settings.daemon_uid != 0 || fuse_opt_add_arg(&args, "-oallow_other") == 0))
		session = fuse_session_new(&args, &operations, sizeof(operations), NULL);
	else
		failed = true;
	fuse_opt_free_args(&args);
	if (!session)
		return failed ? fail_memory(err)
			      : fail(err, EINVAL, "bad options; see pmcfs --help");
	inodes_use(session);
	workers_catch_signals();
	return 0;
}

static int create_and_mount(const struct fuse_args *args, struct error *err)
{
	for (int i = 0; i < args->argc; i++)
		text_append(&arguments, args->argv[i], strlen(args->argv[i]) + 1);
	if (create(err) < 0 ||
	    mountpoint_mount(session, &settings.mountpoint, &mount_device, err) < 0)
		return -1;
	path_forbid_device(mount_device);
	return device_start(session, err);
}

/* libfuse and fusermount3 print their errors. The first line is added to `err` instead. */
int session_open(const struct fuse_args *args, struct error *err)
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

static void transfer_session(struct state_io *io, void *unused)
{
	struct error err;

	(void)unused;
	state_text(io, &arguments);
	STATE(io, mount_device);
	if (io->loading && create(&err) < 0)
		state_refuse(&err);
	device_transfer(io, session);
	if (io->is_final)
		restart_transfer(io);
}

void session_record(void)
{
	if (state_mode() == STATE_FINAL)
		handles_park();
	state_save(RECORD_SESSION, 0, transfer_session, NULL);
	handles_record();
	records_drop_skipped();
	state_drop_unused(RECORD_STREAM);
	inodes_record();
	if (state_mode() != STATE_FINAL)
		state_drop_all(RECORD_SNAPSHOT);
}

void session_adopt_mount(void)
{
	if (!state_load(RECORD_SESSION, 0, transfer_session, NULL))
		state_refuse(&(struct error){ EBADMSG, "the state has no mount" });
	path_forbid_device(mount_device);
	is_adopted = true;
}

void session_adopt_files(void)
{
	inodes_adopt();
	handles_adopt();
}

int session_resume(bool has_crashed, struct error *err)
{
	if (has_crashed) {
		const int old = device_replace_clone(err);

		if (old < 0)
			return -1;
		inodes_forget_all_attributes();
		close(old);
	}
	handles_resume();
	device_replay();
	return 0;
}

void session_close(void)
{
	struct error err;

	text_free(&arguments);
	if (!session)
		return;
	/* libfuse unmounts only what it has mounted. */
	const bool must_detach = is_adopted && device_is_connected();
	restart_finish(&(struct error){ ESHUTDOWN, "pmcfs is ending" });
	handles_close_all();
	inodes_use(NULL);
	device_finish();
	fuse_session_unmount(session);
	fuse_session_destroy(session);
	session = NULL;
	if (must_detach && mountpoint_detach(settings.mountpoint, &err) < 0)
		log_error("cannot unmount %s", settings.mountpoint);
}

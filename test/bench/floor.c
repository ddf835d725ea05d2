/*
 * floor -f DIR [-o threads]: the least that a FUSE server can do to serve CPU 0's page faults as
 * DIR/ctr00, on one thread or on libfuse's pool. A write that starts with e enables them, and any
 * other disables them. It asks not to hear of closes.
 */
#include "test/bench/counter.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
	COUNT_INODE = FUSE_ROOT_ID + 1,
	CACHE_SECONDS = 3600,
};

static int counter;

static struct stat attributes(fuse_ino_t inode)
{
	mode_t mode = inode == COUNT_INODE ? S_IFREG | 0600 : S_IFDIR | 0500;

	return (struct stat){ .st_ino = inode, .st_mode = mode, .st_nlink = 1 };
}

static void floor_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	const struct fuse_entry_param entry = {
		.ino = COUNT_INODE,
		.attr = attributes(COUNT_INODE),
		.attr_timeout = CACHE_SECONDS,
		.entry_timeout = CACHE_SECONDS,
	};

	if (parent == FUSE_ROOT_ID && strcmp(name, "ctr00") == 0)
		fuse_reply_entry(request, &entry);
	else
		fuse_reply_err(request, ENOENT);
}

static void floor_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	const struct stat status = attributes(inode);

	(void)file;
	fuse_reply_attr(request, &status, CACHE_SECONDS);
}

static void floor_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	file->direct_io = 1;
	fuse_reply_open(request, file);
}

static void floor_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		       struct fuse_file_info *file)
{
	char text[24];
	size_t length = 0;

	(void)inode;
	(void)file;
	if (offset == 0)
		length = snprintf(text, sizeof(text), "0x%" PRIx64 "\n", counter_read(counter));
	fuse_reply_buf(request, text, length < size ? length : size);
}

static void floor_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size,
			off_t offset, struct fuse_file_info *file)
{
	(void)inode;
	(void)offset;
	(void)file;
	ioctl(counter, *bytes == 'e' ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	fuse_reply_write(request, size);
}

int main(int argc, char **argv)
{
	static const struct fuse_lowlevel_ops operations = {
		.lookup = floor_lookup,
		.getattr = floor_getattr,
		.open = floor_open,
		.read = floor_read,
		.write = floor_write,
	};
	struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);

	if (argc != 3 && argc != 5)
		errx(2, "usage: floor -f DIR [-o threads]");
	counter = counter_open(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
	if (counter < 0)
		err(1, "perf_event_open");

	struct fuse_session *session =
		fuse_session_new(&arguments, &operations, sizeof(operations), NULL);

	if (!session || fuse_set_signal_handlers(session) != 0 ||
	    fuse_session_mount(session, argv[2]) != 0)
		return 1;
	if (argc == 3)
		fuse_session_loop(session);
	else
		fuse_session_loop_mt(session, NULL);
	fuse_session_unmount(session);
	fuse_session_destroy(session);
	fuse_opt_free_args(&arguments);
	return 0;
}

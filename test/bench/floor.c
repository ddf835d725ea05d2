/*
 * floor -f DIR [-o flush|inodes]: the least that a FUSE server can do to serve CPU 0's page faults
 * as DIR/ctr00. A write that starts with e enables them, and any other disables them.
 *
 * With either option it hears of closes, as a server must that runs an unfinished line then. With
 * `inodes` it is also asked for a lookup at each open and for each truncation, as a server must be
 * that gives each writer an inode and keeps i_size for splice; see fs/fuse/inode.h.
 */
#include "test/bench/counter.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
	COUNT_INODE = FUSE_ROOT_ID + 1,
	CACHE_SECONDS = 3600,
};

static int counter;
static bool chooses_inodes;

static struct stat attributes(fuse_ino_t inode)
{
	mode_t mode = inode == COUNT_INODE ? S_IFREG | 0600 : S_IFDIR | 0500;

	return (struct stat){ .st_ino = inode, .st_mode = mode, .st_nlink = 1 };
}

static void floor_init(void *unused, struct fuse_conn_info *connection)
{
	(void)unused;
	if (chooses_inodes)
		connection->want &= ~(unsigned)FUSE_CAP_ATOMIC_O_TRUNC;
}

static void floor_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	const struct fuse_entry_param entry = {
		.ino = COUNT_INODE,
		.attr = attributes(COUNT_INODE),
		.attr_timeout = CACHE_SECONDS,
		.entry_timeout = chooses_inodes ? 0 : CACHE_SECONDS,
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

static void floor_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int chosen,
			  struct fuse_file_info *file)
{
	(void)wanted;
	(void)chosen;
	floor_getattr(request, inode, file);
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

static void floor_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	(void)file;
	fuse_reply_err(request, 0);
}

int main(int argc, char **argv)
{
	const struct fuse_lowlevel_ops operations = {
		.init = floor_init,
		.lookup = floor_lookup,
		.getattr = floor_getattr,
		.setattr = floor_setattr,
		.open = floor_open,
		.read = floor_read,
		.write = floor_write,
		.flush = argc == 5 ? floor_flush : NULL,
	};
	struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);

	if (argc != 3 && argc != 5)
		errx(2, "usage: floor -f DIR [-o flush|inodes]");
	chooses_inodes = argc == 5 && strcmp(argv[4], "inodes") == 0;
	counter = counter_open(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
	if (counter < 0)
		err(1, "perf_event_open");

	struct fuse_session *session =
		fuse_session_new(&arguments, &operations, sizeof(operations), NULL);

	if (!session || fuse_set_signal_handlers(session) != 0 ||
	    fuse_session_mount(session, argv[2]) != 0)
		return 1;
	fuse_session_loop(session);
	fuse_session_unmount(session);
	fuse_session_destroy(session);
	fuse_opt_free_args(&arguments);
	return 0;
}

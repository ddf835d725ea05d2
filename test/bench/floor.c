/*
 * floor -f DIR [-o OPTION]: the least that a FUSE server can do to serve CPU 0's page faults
 * as DIR/ctr00. A write that starts with e enables them, and any other disables them.
 *
 * With `flush` or `inodes` it hears of closes, as a server must that runs an unfinished line then.
 * With `inodes` it is also asked for a lookup at each open and for each truncation, as a server
 * must be that gives each writer an inode and keeps i_size for splice; see fs/fuse/inode.h.
 *
 * With `text=FILE` it serves a copy of that file as DIR/metrics.prom instead, and reads one counter
 * on each CPU for it. As for any live file, neither its text nor its mtime is cached. It answers
 * FUSE_OPENDIR and FUSE_POLL, and has default_permissions, since those can be declined only for a
 * whole mount, and so not beside bank/ and `watch`.
 */
#include "test/bench/counter.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
	COUNT_INODE = FUSE_ROOT_ID + 1,
	CACHE_SECONDS = 3600,
};

static int counter;
static bool chooses_inodes;
static const char *file_name = "ctr00";
static char text[1 << 20];
static ssize_t text_length;
static int cpu_counters[CPU_SETSIZE], cpu_count;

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

	if (parent == FUSE_ROOT_ID && strcmp(name, file_name) == 0)
		fuse_reply_entry(request, &entry);
	else
		fuse_reply_err(request, ENOENT);
}

static void floor_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	const struct stat status = attributes(inode);

	(void)file;
	fuse_reply_attr(request, &status, text_length && inode == COUNT_INODE ? 0 : CACHE_SECONDS);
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
	char line[24];
	size_t length = 0;

	(void)inode;
	(void)file;
	if (offset == 0)
		length = snprintf(line, sizeof(line), "0x%" PRIx64 "\n", counter_read(counter));
	fuse_reply_buf(request, line, MIN(length, size));
}

static void floor_read_text(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
			    struct fuse_file_info *file)
{
	(void)inode;
	(void)file;
	for (int cpu = 0; offset == 0 && cpu < cpu_count; cpu++)
		counter_read(cpu_counters[cpu]);
	offset = MIN(offset, text_length);
	fuse_reply_buf(request, text + offset, MIN((size_t)(text_length - offset), size));
}

static void floor_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	file->cache_readdir = file->keep_cache = 1;
	fuse_reply_open(request, file);
}

static void floor_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file,
		       struct fuse_pollhandle *waiter)
{
	(void)inode;
	(void)file;
	if (waiter)
		fuse_pollhandle_destroy(waiter);
	fuse_reply_poll(request, POLLIN);
}

static void floor_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
			  struct fuse_file_info *file)
{
	const struct stat status = attributes(COUNT_INODE);
	char entry[64];
	const size_t length =
		fuse_add_direntry(request, entry, sizeof(entry), file_name, &status, 1);

	(void)inode;
	(void)file;
	fuse_reply_buf(request, entry, offset == 0 && length <= size ? length : 0);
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
	const char *option = argc == 5 ? argv[4] : "";
	const bool has_text = strncmp(option, "text=", 5) == 0;
	const struct fuse_lowlevel_ops operations = {
		.init = floor_init,
		.lookup = floor_lookup,
		.getattr = floor_getattr,
		.setattr = floor_setattr,
		.open = floor_open,
		.opendir = floor_opendir,
		.poll = floor_poll,
		.readdir = floor_readdir,
		.read = has_text ? floor_read_text : floor_read,
		.write = floor_write,
		.flush = *option && !has_text ? floor_flush : NULL,
	};
	struct fuse_args arguments = FUSE_ARGS_INIT(
		1 + has_text, ((char *[]){ argv[0], "-odefault_permissions", NULL }));

	if (argc != 3 && argc != 5)
		errx(2, "usage: floor -f DIR [-o flush|inodes|text=FILE]");
	chooses_inodes = strcmp(option, "inodes") == 0;
	if (has_text) {
		file_name = "metrics.prom";
		while (cpu_count < MIN(sysconf(_SC_NPROCESSORS_ONLN), CPU_SETSIZE)) {
			cpu_counters[cpu_count] = counter_open_on(cpu_count, PERF_TYPE_SOFTWARE,
								  PERF_COUNT_SW_PAGE_FAULTS);
			cpu_count++;
		}
		if ((text_length = read(open(option + 5, O_RDONLY), text, sizeof(text))) < 0)
			err(1, "%s", option);
	}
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

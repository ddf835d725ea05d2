/*
 * The kernel keeps the requests that have been read on a list for each clone of /dev/fuse, and
 * takes a reply only through that clone. So a successor answers a paused daemon's requests through
 * the same one, and fails a dead daemon's by closing it.
 */
#include "fs/fuse/device.h"

#include "fs/tree/settings.h"
#include "pmc/base/array.h"
#include "pmc/base/path.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	BUFFER_BYTES = MAX_WRITE + 4096,
	INTERRUPT_BIT = 1, /* in `unique`: the kernel's FUSE_INT_REQ_BIT */
};

static struct fuse_session *session;
static struct raw_request init;
static struct text parked; /* of struct raw_request */
static int keeper = -1;
/*
 * The kernel sends FUSE_RELEASE only once, and a daemon that is killed while it waits often takes
 * one more request with it. So under -o keep, the first page of each buffer is one of this memfd.
 */
static int pages = -1;
static atomic_bool is_page_used[MAX_BUFFERS];
static _Thread_local size_t own_page;
static uint64_t *released; /* the file handles of those that an earlier daemon left there */
static size_t released_count;
static _Thread_local const struct raw_request *current;

static void *make_buffer(void)
{
	const size_t page_size = (size_t)getpagesize();
	void *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);

	if (buffer == MAP_FAILED || pages < 0)
		return buffer == MAP_FAILED ? NULL : buffer;
	for (own_page = 0; atomic_exchange(&is_page_used[own_page], true);)
		own_page = (own_page + 1) % MAX_BUFFERS;
	/* Once SIGKILL is pending the kernel faults no page in, and would drop the request. */
	if (mmap(buffer, page_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
		 pages, (off_t)(own_page * page_size)) == buffer)
		return buffer;
	device_free_buffer(&(struct fuse_buf){ .mem = buffer });
	return NULL;
}

void device_free_buffer(struct fuse_buf *request)
{
	if (!request->mem)
		return;
	munmap(request->mem, BUFFER_BYTES);
	is_page_used[own_page] = false;
}

int device_receive(struct fuse_buf *request)
{
	if (!request->mem && !(request->mem = make_buffer()))
		return ENOMEM;
	const ssize_t size = read(fuse_session_fd(session), request->mem, BUFFER_BYTES);
	const int code = size < 0 ? errno : 0;
	if (code == ENODEV)
		fuse_session_exit(session);
	request->size = (size_t)size;
	return code == ENOENT ? EINTR : code;
}

void device_dispatch(const struct fuse_buf *request)
{
	current = request->mem;
	fuse_session_process_buf(session, request);
	current = NULL;
}

const struct raw_request *device_request(void)
{
	return current;
}

static void dispatch_copy(struct raw_request copy)
{
	device_dispatch(&(struct fuse_buf){ MIN(copy.header.len, sizeof(copy)), .mem = &copy });
}

/* `unique` is 0 for a notification, and `code` is then its kind. */
static bool send_raw(uint64_t unique, int code, void *body, size_t size)
{
	struct fuse_out_header header = { (uint32_t)(sizeof(header) + size), code, unique };
	const struct iovec parts[] = { { &header, sizeof(header) }, { body, size } };

	return writev(fuse_session_fd(session), parts, 2) >= 0;
}

void device_reply_write(uint64_t unique, uint32_t size)
{
	struct fuse_write_out reply = { .size = size };

	send_raw(unique, 0, &reply, sizeof(reply));
}

void device_notify_poll(uint64_t kernel_handle)
{
	struct fuse_notify_poll_wakeup_out wakeup = { kernel_handle };

	send_raw(0, FUSE_NOTIFY_POLL, &wakeup, sizeof(wakeup));
}

/* A reply to a request's FUSE_INTERRUPT does nothing, but fails if the request has ended. */
bool device_is_unanswered(uint64_t unique)
{
	return unique && send_raw(unique | INTERRUPT_BIT, 0, NULL, 0);
}

static void find_releases(void)
{
	struct raw_request request;

	for (off_t at = 0; pread(pages, &request, sizeof(request), at) > 0; at += getpagesize())
		if ((request.header.opcode == FUSE_RELEASE ||
		     request.header.opcode == FUSE_RELEASEDIR) &&
		    ARRAY_GROW(released, released_count))
			released[released_count++] = request.release.fh;
}

bool device_was_releasing(uint64_t handle)
{
	for (size_t i = 0; i < released_count; i++)
		if (released[i] == handle)
			return true;
	return false;
}

void device_park(fuse_req_t request, const struct raw_request *copy)
{
	if (!request)
		return;
	text_append(&parked, copy, sizeof(*copy));
	if (parked.failed)
		fuse_reply_err(request, ENOMEM);
	else
		fuse_reply_none(request);
}

/*
 * ThreadSanitizer orders a reply before the next request only on a descriptor that it saw opened.
 * So an inherited one is copied over such a descriptor unseen, and copied back.
 */
static void show_to_sanitizer(void)
{
#ifdef __SANITIZE_THREAD__
	const int fd = fuse_session_fd(session), seen = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (syscall(SYS_dup3, fd, seen, O_CLOEXEC) == seen)
		dup3(seen, fd, O_CLOEXEC);
	close_if_open(seen);
#endif
}

void device_replay(void)
{
	struct raw_request copy;

	show_to_sanitizer();
	for (size_t at = 0; at + sizeof(copy) <= parked.length; at += sizeof(copy)) {
		memcpy(&copy, parked.data + at, sizeof(copy));
		dispatch_copy(copy);
		/* If the request has been interrupted, this has the kernel say so again. */
		send_raw(copy.header.unique | INTERRUPT_BIT, -EAGAIN, NULL, 0);
	}
	text_free(&parked);
}

/* The session's descriptor keeps its number, which libfuse does not let change. */
int device_replace_clone(struct error *err)
{
	const int fd = fuse_session_fd(session), old = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	const int clone = old < 0 ? -1 : open("/dev/fuse", O_RDWR | O_CLOEXEC);
	const bool is_cloned = clone >= 0 &&
			       ioctl(clone, FUSE_DEV_IOC_CLONE, &(uint32_t){ (uint32_t)fd }) == 0 &&
			       dup3(clone, fd, O_CLOEXEC) == fd;

	if (!is_cloned) {
		error_set_errno(err, "cannot clone /dev/fuse");
		close_if_open(old);
	}
	close_if_open(clone);
	text_free(&parked);
	return is_cloned ? old : -1;
}

int device_start(struct fuse_session *mounted, struct error *err)
{
	struct fuse_buf request = { 0 };

	session = mounted;
	while ((errno = device_receive(&request)) == EINTR)
		continue;
	const int result = errno ? fail_errno(err, "cannot read FUSE_INIT") : 0;
	if (result == 0) {
		memcpy(&init, request.mem, MIN(request.size, sizeof(init)));
		device_dispatch(&request);
	}
	device_free_buffer(&request);
	if (result < 0 || !settings.keep)
		return result;
	if ((pages = memfd_create("pmcfs-requests", MFD_CLOEXEC)) < 0 ||
	    ftruncate(pages, (off_t)MAX_BUFFERS * getpagesize()) < 0)
		return fail_errno(err, "cannot make the buffers for requests");
	return (keeper = device_replace_clone(err)) < 0 ? -1 : 0;
}

/* The kernel has had its reply to FUSE_INIT, and refuses the second, which libfuse ignores. */
void device_transfer(struct state_io *io, struct fuse_session *own)
{
	int fd = io->loading ? -1 : fuse_session_fd(own);
	char path[sizeof("/dev/fd/-2147483648")];
	struct error err;

	state_fd(io, &fd);
	state_fd(io, &keeper);
	state_fd(io, &pages);
	state_bytes(io, &init, sizeof(init));
	if (io->is_final)
		state_text(io, &parked);
	if (!io->loading)
		return;
	session = own;
	snprintf(path, sizeof(path), "/dev/fd/%d", fd);
	if (fuse_session_mount(session, path) < 0 && fail(&err, EBADF, "cannot use %s", path))
		state_refuse(&err);
	if (!io->is_final)
		find_releases();
	dispatch_copy(init);
}

int device_keeper(void)
{
	return keeper;
}

bool device_is_connected(void)
{
	return poll(&(struct pollfd){ .fd = fuse_session_fd(session) }, 1, 0) == 0;
}

void device_finish(void)
{
	free(released);
	close_if_open(pages);
	close_if_open(keeper);
	text_free(&parked);
}

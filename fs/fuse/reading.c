#include "fs/fuse/reading.h"

#include "fs/fuse/device.h"
#include "fs/fuse/handle.h"
#include "fs/fuse/inode.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/request.h"
#include "fs/fuse/stream.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/thread.h"

#include <poll.h>
#include <sys/param.h>

enum {
	MAX_EMPTY_READS = 8
};

static bool splice_uses_page_cache;

void reading_set_protocol(unsigned minor)
{
	splice_uses_page_cache = minor >= 39; /* Linux 6.6 */
}

static int show_contents(struct handle *handle, struct error *err)
{
	node_expect_delay(handle->node);
	text_clear(&handle->contents);
	if (node_type(handle->node)->show(&handle->view, &handle->contents, err) == 0)
		return handle_charge(handle, err);
	text_free(&handle->contents);
	return -1;
}

/* Whether the read's range looks derived from an st_size that was only nominal. */
static bool ends_at_nominal_size(uint64_t offset, size_t size)
{
	return offset > 0 && offset + size == NOMINAL_SIZE;
}

/*
 * busybox's `tail -c N` seeks to N bytes before the nominal size, which the daemon is not told, and
 * calls sendfile. A refused read for the page cache gives that away. Where sendfile reads directly,
 * all that shows is a read beyond the text that ends at that size, and is not one of dd's blocks.
 */
static bool wants_end_of_text(const struct handle *handle, uint64_t offset, size_t size)
{
	if (handle->inode || !ends_at_nominal_size(offset, size))
		return false;
	if (splice_uses_page_cache || handle->was_spliced)
		return handle->was_spliced;
	return offset >= handle->contents.length && (size < DEV_BSIZE || offset % size != 0);
}

static int refuse_lost_contents(struct error *err)
{
	return fail(err, ECONNABORTED,
		    "pmcfs crashed while this was being read, and the rest is lost; open it again");
}

/* A read at offset 0 takes new contents. So does one after a write, which moved the offset. */
static int refresh_contents(struct handle *handle, uint64_t offset, size_t size, struct error *err)
{
	if (handle->has_contents && offset > handle->contents_offset)
		return 0;
	if (handle->has_lost_contents && offset > 0)
		return refuse_lost_contents(err);
	handle->has_lost_contents = false;
	handle->has_contents = show_contents(handle, err) == 0;
	if (handle->writes)
		handle_record(handle);
	if (handle->has_written)
		handle->contents_offset = offset;
	else if (wants_end_of_text(handle, offset, size))
		handle->contents_offset = NOMINAL_SIZE - MIN(handle->contents.length, NOMINAL_SIZE);
	else
		handle->contents_offset = 0;
	handle->contents_offset = MIN(handle->contents_offset, offset);
	return handle->has_contents ? 0 : -1;
}

/* libuv's copy ignores end of file, and would go on asking for the rest of st_size for ever. */
static int check_progress(struct handle *handle, uint64_t offset, size_t size, size_t got,
			  struct error *err)
{
	const bool is_empty = got == 0 && ends_at_nominal_size(offset, size);

	handle->empty_reads = is_empty ? handle->empty_reads + 1 : 0;
	if (handle->empty_reads > MAX_EMPTY_READS)
		return fail(err, ENODATA,
			    "the file is shorter than stat says; read it to its end, as cat does");
	return 0;
}

/*
 * The reply is sent from a copy, after unlocking. It wakes the client, whose next request would
 * otherwise wait for this thread to be scheduled again.
 */
static int read_contents(struct handle *handle, uint64_t offset, size_t size, struct text *out,
			 struct error *err)
{
	thread_lock(&handle->lock);
	int result = refresh_contents(handle, offset, size, err);
	if (result == 0) {
		text_slice(out, &handle->contents, offset - handle->contents_offset, size);
		result = out->failed ? fail_memory(err)
				     : check_progress(handle, offset, size, out->length, err);
	}
	pthread_mutex_unlock(&handle->lock);
	return result;
}

static int read_image(const struct snapshot *snapshot, uint64_t offset, size_t size,
		      struct text *out, struct error *err)
{
	if (!snapshot)
		return refuse_lost_contents(err);
	const struct image *image = snapshot_image(snapshot);
	if (offset >= image->size)
		return 0;
	size = MIN(size, image->size - offset);
	if (!text_reserve(out, size))
		return fail_memory(err);
	image->read(image, out->data, offset, size);
	out->length = size;
	return 0;
}

static void read_file(struct handle *handle, fuse_req_t request, uint64_t offset, size_t size)
{
	struct text slice = { 0 };
	struct pending pending;
	struct error err;

	pending_begin(&pending, request, PENDING_QUERY);
	if (dir_check_present(handle->view.dir, &err) < 0 ||
	    (node_type(handle->node)->image
		     ? read_image(handle->snapshot, offset, size, &slice, &err)
		     : read_contents(handle, offset, size, &slice, &err)) < 0)
		pending_fail(&pending,
			     refusal_record_action(handle->node, caller_uid(&handle->view.caller),
						   "read", &err));
	else if ((request = pending_take(&pending)))
		fuse_reply_buf(request, slice.data, slice.length);
	text_free(&slice);
}

void reading_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		  struct fuse_file_info *info)
{
	struct handle *handle = request_handle(request, info);

	(void)id;
	if (!handle)
		return;
	/*
	 * Only page cache reads lack FUSE_READ_LOCKOWNER. EINVAL makes splice's caller use read(2).
	 */
	if (!info->lock_owner && !node_type(handle->node)->image) {
		handle->was_spliced = true;
		reply_error(request, EINVAL);
		return;
	}
	if (handle->stream || handle->snapshot)
		thread_expect_delay();
	handle_ref(handle);
	if (handle->stream && !handle->view.dir->gone)
		stream_read(handle->stream, request, (uint64_t)offset, size,
			    info->flags & O_NONBLOCK);
	else
		read_file(handle, request, (uint64_t)offset, size);
	handle_unref(handle);
}

void reading_poll(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		  struct fuse_pollhandle *waiter)
{
	struct handle *handle = request_handle(request, info);
	/* libfuse's pollhandle is opaque, and so cannot be handed over. */
	const uint64_t kernel_handle = waiter ? device_request()->poll.kh : 0;
	unsigned events = POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM;
	struct pending pending;

	(void)id;
	if (waiter)
		fuse_pollhandle_destroy(waiter);
	if (!handle)
		return;
	handle_ref(handle);
	if (handle->stream)
		thread_expect_delay();
	pending_begin(&pending, request, PENDING_QUERY);
	if (handle->stream)
		events = stream_poll(handle->stream, kernel_handle) ? POLLIN | POLLRDNORM : 0;
	if ((request = pending_take(&pending)))
		fuse_reply_poll(request, events);
	handle_unref(handle);
}

struct dirents {
	fuse_req_t request;
	struct text *entries;
};

static void add_entry(struct node node, const char *name, void *context)
{
	const struct dirents *dirents = context;
	const struct stat attributes = { .st_ino = node_inode(node),
					 .st_mode = node_type(node) ? S_IFREG : S_IFDIR };
	char entry[MAX_NODE_PATH];
	const size_t size = fuse_add_direntry(dirents->request, NULL, 0, name, NULL, 0);

	fuse_add_direntry(dirents->request, entry, sizeof(entry), name, &attributes,
			  (off_t)(dirents->entries->length + size));
	text_append(dirents->entries, entry, size);
}

static void list_entries(fuse_req_t request, struct node directory, struct text *entries)
{
	struct dirents dirents = { request, entries };
	struct dir *dir = directory.dir;

	add_entry((struct node){ dir, 0 }, "..", &dirents);
	add_entry(directory, ".", &dirents);
	node_each_child(directory, add_entry, &dirents);
	for (struct dir *child = NULL; !dir->bank && (child = tree_next(child));)
		if (dir_is_parent(dir, child))
			add_entry((struct node){ child, 0 }, dir_name(child), &dirents);
}

void reading_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		     struct fuse_file_info *info)
{
	struct handle *handle = request_handle(request, info);
	struct text slice = { 0 };
	struct error err;
	int result = 0;

	(void)id;
	if (!handle)
		return;
	thread_lock(&handle->lock);
	if (offset > 0 && handle->has_lost_contents) {
		result = refuse_lost_contents(&err);
	} else if (offset == 0 || !handle->contents.data) {
		handle->has_lost_contents = false;
		thread_expect_delay();
		text_clear(&handle->contents);
		list_entries(request, handle->node, &handle->contents);
		result = handle_charge(handle, &err);
	}
	text_slice(&slice, &handle->contents, (uint64_t)offset, size);
	pthread_mutex_unlock(&handle->lock);
	if (result < 0 || (slice.failed && fail_memory(&err) < 0))
		reply_refusal(request, handle->node, "list", &err);
	else
		fuse_reply_buf(request, slice.data, slice.length);
	text_free(&slice);
}

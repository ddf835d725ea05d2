#include "fs/fuse/handle.h"

#include "fs/fuse/inode.h"
#include "fs/fuse/locks.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/reply.h"
#include "fs/fuse/session.h"
#include "fs/fuse/stream.h"
#include "fs/fuse/writing.h"
#include "fs/tree/create.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/access.h"
#include "pmc/base/thread.h"

#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MAX_FUTILE_READS = 8
};

bool splice_uses_page_cache;

static LIST_HEAD(, handle) handles;
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;

struct handle *handle_of(const struct fuse_file_info *info)
{
	return (struct handle *)(uintptr_t)info->fh;
}

static void expect_delay_unless_quick(struct node node)
{
	if (!node.dir->bank || !node.index || !node_type(node)->quick)
		thread_expect_delay();
}

static void handle_free(struct handle *handle)
{
	struct dir *dir = handle->view.dir;

	pthread_mutex_lock(&handles_lock);
	LIST_REMOVE(handle, link);
	pthread_mutex_unlock(&handles_lock);
	if (handle->stream)
		stream_close(handle->stream);
	snapshot_unref(handle->snapshot);
	/*
	 * The kernel may keep a clone's name, which is never used again, and learns that it has
	 * gone by asking for its mode. Dropping the name would wait for whoever is using bank/.
	 */
	if (dir != handle->node.dir && tree_remove(dir))
		inodes_forget_attributes(node_inode((struct node){ dir, 0 }));
	quota_return(&handle->charge);
	text_free(&handle->contents);
	text_free(&handle->tail);
	pthread_mutex_destroy(&handle->lock);
	dir_unref(dir);
	dir_unref(handle->node.dir);
	free(handle);
}

struct handle *handle_ref(struct handle *handle)
{
	handle->references++;
	return handle;
}

void handle_unref(struct handle *handle)
{
	struct error ignored;

	if (--handle->references > 0)
		return;
	expect_delay_unless_quick(handle->node);
	writing_finish(handle, &ignored);
	handle_free(handle);
}

int handle_charge(struct handle *handle, struct error *err)
{
	const struct charge charge = {
		payer(&handle->view.caller),
		{ [RESOURCE_OPEN_FILES] = 1,
		  [RESOURCE_SNAPSHOT_BYTES] = handle->contents.capacity },
	};
	const bool may_overdraw = handle->node.index && node_type(handle->node)->over_quota;
	int result = handle->contents.failed ? fail_memory(err) : 0;

	if (result == 0 && charge.uid)
		result = may_overdraw ? quota_overdraw(&handle->charge, &charge, err)
				      : quota_exchange(&handle->charge, &charge, 1, err);
	if (result == 0)
		handle->charge = charge;
	else
		text_free(&handle->contents);
	return result;
}

static int open_clone(struct handle *handle, struct error *err)
{
	struct dir *clone = dir_create_bank(NULL, &handle->view.caller, err);

	if (!clone || tree_add(clone, err) < 0) {
		dir_unref(clone);
		return -1;
	}
	dir_unref(handle->view.dir);
	handle->view.dir = clone;
	handle->view.bank = clone->bank;
	return 0;
}

static int open_image(struct handle *handle, const struct pending *pending, struct error *err)
{
	handle->snapshot = snapshot_open(handle->node, &handle->view, err);
	if (!handle->snapshot)
		return -1;
	return pending_is_waiting(pending) ? inode_set_image(handle->inode, &handle->snapshot, err)
					   : 0;
}

/* Needs no descriptor, so root can still read all of `errors` while the daemon has none. */
static bool is_surely_privileged(const struct caller *caller)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, caller->thread };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	char path[sizeof("/proc/-2147483648/ns/user")];
	struct stat theirs, own;

	snprintf(path, sizeof(path), "/proc/%d/ns/user", caller->thread);
	if (stat(path, &theirs) < 0 || stat("/proc/self/ns/user", &own) < 0 ||
	    theirs.st_ino != own.st_ino || syscall(SYS_capget, &header, sets) < 0)
		return false;
	return caller->uid != 0 ||
	       sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

/*
 * FUSE passes on a uid, but no capabilities or user namespace. Counts and ctls are the same for all
 * readers, so only other files check those. If the check fails, a description such as `errors`
 * still opens, without privilege.
 */
static int identify_opener(const struct file_type *type, struct caller *caller, struct error *err)
{
	if (!type || !caller->privileged || type->class == FILE_COUNTS || type->store ||
	    is_surely_privileged(caller) || caller_identify(caller, err) == 0)
		return 0;
	caller->privileged = false;
	return type->class == FILE_DESCRIPTION ? 0 : -1;
}

static int open_file(struct handle *handle, const struct pending *pending,
		     struct fuse_file_info *info, struct error *err)
{
	const struct file_type *type = node_type(handle->node);

	if (identify_opener(type, &handle->view.caller, err) < 0 || handle_charge(handle, err) < 0)
		return -1;
	if (!type) {
		/* Only bank/ ever changes its entries. */
		info->cache_readdir = info->keep_cache = handle->node.dir->kind != DIR_BANKS;
		return 0;
	}
	if (handle->writes && !type->store)
		return fail(err, EACCES, "this file can only be read; commands go to a ctl");
	info->direct_io = !type->image;
	info->keep_cache = !type->image;
	info->noflush = !handle->writes;
	if (type->image)
		return open_image(handle, pending, err);
	if ((info->flags & O_ACCMODE) != O_WRONLY && inode_extend(handle->inode, err) < 0)
		return -1;
	if (type->stream) {
		handle->stream = stream_open(handle->node, &handle->view, err);
		return handle->stream ? 0 : -1;
	}
	return type->makes_clone ? open_clone(handle, err) : 0;
}

static struct handle *handle_create(struct node node, struct inode *inode, struct caller caller,
				    int flags, struct error *err)
{
	struct handle *handle = allocate(sizeof(*handle), err);

	if (!handle)
		return NULL;
	handle->references = 1;
	handle->node = (struct node){ dir_ref(node.dir), node.index };
	handle->inode = inode;
	handle->writes = (flags & O_ACCMODE) != O_RDONLY;
	handle->view =
		(struct view){ .dir = dir_ref(node.dir), .bank = node.dir->bank, .caller = caller };
	node_slot(node, &handle->view.slot);
	pthread_mutex_init(&handle->lock, NULL);
	pthread_mutex_lock(&handles_lock);
	LIST_INSERT_HEAD(&handles, handle, link);
	pthread_mutex_unlock(&handles_lock);
	return handle;
}

void handle_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	const struct caller caller = request_caller(request);
	struct pending pending;
	struct inode *inode;
	struct error err;
	struct node node;

	if (!request_node(request, id, &node))
		return;
	if (!inode_open(id, caller.thread, &inode)) {
		reply_retry(request);
		dir_unref(node.dir);
		return;
	}
	expect_delay_unless_quick(node);
	struct handle *handle = handle_create(node, inode, caller, info->flags, &err);
	info->fh = (uintptr_t)handle;
	pending_begin(&pending, request, PENDING_QUERY);
	if (!handle || open_file(handle, &pending, info, &err) < 0) {
		refusal_record_action(node, caller.uid, "open", &err);
		inode_close(inode);
		if (handle)
			handle_free(handle);
		pending_fail(&pending, err.code);
	} else if (!(request = pending_take(&pending)) || fuse_reply_open(request, info) != 0) {
		inode_close(inode);
		handle_free(handle);
	}
	dir_unref(node.dir);
}

static int show_contents(struct handle *handle, struct error *err)
{
	text_clear(&handle->contents);
	if (node_type(handle->node)->show(&handle->view, &handle->contents, err) == 0)
		return handle_charge(handle, err);
	text_free(&handle->contents);
	return -1;
}

/* Whether the read's range comes from a st_size that was only nominal. */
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

/* Writes move the file's offset too, so a read that follows one starts afresh wherever it is. */
static int take_contents(struct handle *handle, uint64_t offset, size_t size, struct error *err)
{
	if (handle->has_contents && offset > handle->contents_offset)
		return 0;
	handle->has_contents = show_contents(handle, err) == 0;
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
	const bool is_futile = got == 0 && ends_at_nominal_size(offset, size);

	handle->futile_reads = is_futile ? handle->futile_reads + 1 : 0;
	if (handle->futile_reads > MAX_FUTILE_READS)
		return fail(err, ENODATA,
			    "the file is shorter than stat says; read it to its end, as cat does");
	return 0;
}

/*
 * The answer is sent from a copy, with the lock released. The client runs as soon as it is sent,
 * and its next request would otherwise wait for this thread to run again.
 */
static int read_contents(struct handle *handle, uint64_t offset, size_t size, struct text *out,
			 struct error *err)
{
	thread_lock(&handle->lock);
	int result = take_contents(handle, offset, size, err);
	if (result == 0) {
		text_slice(out, &handle->contents, offset - handle->contents_offset, size);
		result = out->failed ? fail_memory(err)
				     : check_progress(handle, offset, size, out->length, err);
	}
	pthread_mutex_unlock(&handle->lock);
	return result;
}

static int read_image(const struct image *image, uint64_t offset, size_t size, struct text *out,
		      struct error *err)
{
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
	    (handle->snapshot
		     ? read_image(snapshot_image(handle->snapshot), offset, size, &slice, &err)
		     : read_contents(handle, offset, size, &slice, &err)) < 0)
		pending_fail(&pending,
			     refusal_record_action(handle->node, caller_uid(&handle->view.caller),
						   "read", &err));
	else if ((request = pending_take(&pending)))
		fuse_reply_buf(request, slice.data, slice.length);
	text_free(&slice);
}

void handle_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		 struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);

	(void)inode;
	/* Only a read for the page cache lacks a lock owner. EINVAL sends splice's caller to read.
	 */
	if (!handle->snapshot && !info->lock_owner) {
		handle->was_spliced = true;
		reply_error(request, EINVAL);
		return;
	}
	expect_delay_unless_quick(handle->node);
	handle_ref(handle);
	if (handle->stream && !handle->view.dir->gone)
		stream_read(handle->stream, request, (uint64_t)offset, size,
			    info->flags & O_NONBLOCK);
	else
		read_file(handle, request, (uint64_t)offset, size);
	handle_unref(handle);
}

void handle_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info,
		 struct fuse_pollhandle *waiter)
{
	struct handle *handle = handle_ref(handle_of(info));
	unsigned events = POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM;
	struct pending pending;

	(void)inode;
	pending_begin(&pending, request, PENDING_QUERY);
	if (handle->stream)
		events = stream_poll(handle->stream, waiter) ? POLLIN | POLLRDNORM : 0;
	else if (waiter)
		fuse_pollhandle_destroy(waiter);
	if ((request = pending_take(&pending)))
		fuse_reply_poll(request, events);
	handle_unref(handle);
}

/* The kernel allows few releases at once (max_background), so the answer goes first. */
void handle_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);

	(void)inode;
	locks_release(handle);
	inode_close(handle->inode);
	reply_done(request);
	handle_unref(handle);
}

void handles_close_all(void)
{
	for (struct handle *handle = LIST_FIRST(&handles), *next; handle; handle = next) {
		next = LIST_NEXT(handle, link);
		locks_release(handle);
		inode_close(handle->inode);
		handle_free(handle);
	}
}

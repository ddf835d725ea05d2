#include "fs/handle.h"

#include "fs/files/files.h"
#include "fs/refusals.h"
#include "fs/session.h"
#include "fs/snapshot.h"
#include "fs/stream.h"
#include "fs/tree.h"
#include "fs/writing.h"
#include "pmc/base/thread.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static LIST_HEAD(, handle) handles;
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;

struct handle *handle_of(const struct fuse_file_info *info)
{
	return (struct handle *)(uintptr_t)info->fh;
}

static void expect_delay_unless_quick(struct node node)
{
	if (!node.home->bank || !node.index || !node_type(node)->quick)
		thread_expect_delay();
}

static void handle_free(struct handle *handle)
{
	struct home *home = handle->view.home;

	pthread_mutex_lock(&handles_lock);
	LIST_REMOVE(handle, link);
	pthread_mutex_unlock(&handles_lock);
	if (handle->stream)
		stream_close(handle->stream);
	if (handle->snapshot)
		snapshot_close(handle->snapshot);
	/*
	 * The kernel may keep a clone's name, which is never used again, and learns that it has
	 * gone by asking for its mode. Dropping the name would wait for whoever is using bank/.
	 */
	if (home != handle->node.home && tree_remove(home))
		session_forget_attributes((struct node){ home, 0 });
	quota_return(&handle->charge);
	text_free(&handle->contents);
	text_free(&handle->tail);
	pthread_mutex_destroy(&handle->lock);
	home_unref(home);
	home_unref(handle->node.home);
	free(handle);
}

static int open_clone(struct handle *handle, struct error *err)
{
	struct home *clone = home_found(NULL, &handle->view.caller, err);

	if (!clone || tree_add(clone, err) < 0) {
		home_unref(clone);
		return -1;
	}
	home_unref(handle->view.home);
	handle->view.home = clone;
	handle->view.bank = clone->bank;
	return 0;
}

static int open_file(struct handle *handle, fuse_ino_t inode, struct fuse_file_info *info,
		     struct error *err)
{
	const struct file_type *type = node_type(handle->node);
	const struct charge charge = { payer(&handle->view.caller), { [RESOURCE_OPEN_FILES] = 1 } };
	const bool writes = (info->flags & O_ACCMODE) != O_RDONLY;

	if (quota_take(&charge, err) < 0)
		return -1;
	handle->charge = charge;
	if (!type) {
		/* Only bank/ ever changes its entries. */
		info->cache_readdir = info->keep_cache = handle->node.home->kind != HOME_NURSERY;
		return 0;
	}
	if (writes && !type->store)
		return fail(err, EACCES, "this file can only be read; commands go to a ctl");
	info->direct_io = !type->image;
	info->keep_cache = 1;
	info->noflush = !writes;
	if (type->stream) {
		handle->stream = stream_open(handle->node, &handle->view, err);
		return handle->stream ? 0 : -1;
	}
	if (type->image) {
		handle->snapshot = snapshot_open(inode, handle->node, &handle->view, err);
		return handle->snapshot ? 0 : -1;
	}
	return type == &clone_file ? open_clone(handle, err) : 0;
}

void handle_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct error err;
	struct node node;

	if (!request_node(request, inode, &node))
		return;
	expect_delay_unless_quick(node);
	struct handle *handle = calloc(1, sizeof(*handle));
	if (!handle) {
		home_unref(node.home);
		fuse_reply_err(request, ENOMEM);
		return;
	}
	handle->node = node;
	handle->view = (struct view){ .home = home_ref(node.home),
				      .bank = node.home->bank,
				      .caller = request_caller(request) };
	node_slot(node, &handle->view.slot);
	pthread_mutex_init(&handle->lock, NULL);
	pthread_mutex_lock(&handles_lock);
	LIST_INSERT_HEAD(&handles, handle, link);
	pthread_mutex_unlock(&handles_lock);

	info->fh = (uintptr_t)handle;
	if (open_file(handle, inode, info, &err) < 0) {
		if (err.code != ESTALE)
			refusal_record_action(node, handle->view.caller.uid, "open", &err);
		handle_free(handle);
		fuse_reply_err(request, err.code);
	} else if (fuse_reply_open(request, info) != 0) {
		handle_free(handle);
	}
}

void reply_text(fuse_req_t request, struct text *text)
{
	if (text->failed)
		fuse_reply_err(request, ENOMEM);
	else
		fuse_reply_buf(request, text->data, text->length);
	text_free(text);
}

static int charge_contents(struct handle *handle, struct error *err)
{
	struct charge charge = handle->charge;

	charge.amounts[RESOURCE_SNAPSHOT_BYTES] = handle->contents.capacity;
	if (charge.uid && quota_exchange(&handle->charge, &charge, 1, err) < 0) {
		text_free(&handle->contents);
		return -1;
	}
	handle->charge = charge;
	return 0;
}

/* Writes move the file's offset too, so a read that follows one starts afresh wherever it is. */
static int take_contents(struct handle *handle, uint64_t offset, struct error *err)
{
	if (handle->has_contents && offset > handle->contents_offset)
		return 0;
	handle->contents_offset = handle->has_written ? offset : 0;
	text_clear(&handle->contents);
	handle->has_contents =
		node_type(handle->node)->show(&handle->view, &handle->contents, err) == 0 &&
		charge_contents(handle, err) == 0;
	return handle->has_contents ? 0 : -1;
}

/*
 * The answer is sent from a copy, with the lock released. The client runs as soon as it is sent,
 * and its next request would otherwise wait for this thread to run again.
 */
static int read_contents(struct handle *handle, fuse_req_t request, uint64_t offset, size_t size,
			 struct error *err)
{
	struct text slice = { 0 };

	thread_lock(&handle->lock);
	const int result = take_contents(handle, offset, err);
	if (result == 0)
		text_slice(&slice, &handle->contents, offset - handle->contents_offset, size);
	pthread_mutex_unlock(&handle->lock);
	if (result == 0)
		reply_text(request, &slice);
	return result;
}

static int read_file(struct handle *handle, fuse_req_t request, uint64_t offset, size_t size,
		     bool nonblocking, struct error *err)
{
	expect_delay_unless_quick(handle->node);
	if (home_check_present(handle->view.home, err) < 0)
		return -1;
	if (handle->snapshot) {
		snapshot_read(handle->snapshot, request, offset, size);
		return 0;
	}
	if (!handle->stream)
		return read_contents(handle, request, offset, size, err);
	pthread_mutex_lock(&handle->lock);
	stream_read(handle->stream, request, offset, size, nonblocking);
	pthread_mutex_unlock(&handle->lock);
	return 0;
}

void handle_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		 struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);
	struct error err;

	(void)inode;
	if (read_file(handle, request, (uint64_t)offset, size, info->flags & O_NONBLOCK, &err) < 0)
		fuse_reply_err(request, refusal_record_action(handle->node, handle->view.caller.uid,
							      "read", &err));
}

void handle_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info,
		 struct fuse_pollhandle *waiter)
{
	struct stream *stream = handle_of(info)->stream;

	(void)inode;
	if (stream) {
		fuse_reply_poll(request, stream_poll(stream, waiter) ? POLLIN | POLLRDNORM : 0);
		return;
	}
	if (waiter)
		fuse_pollhandle_destroy(waiter);
	fuse_reply_poll(request, POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM);
}

void handle_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);
	struct error ignored;

	(void)inode;
	expect_delay_unless_quick(handle->node);
	/* A thread that has just answered on this file may not have let go of it yet. */
	thread_lock(&handle->lock);
	writing_finish(handle, &ignored);
	pthread_mutex_unlock(&handle->lock);
	fuse_reply_err(request, 0);
	handle_free(handle);
}

void handles_close_all(void)
{
	while (!LIST_EMPTY(&handles))
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it unlinks the handle */
		handle_free(LIST_FIRST(&handles));
}

#include "fs/fuse/writing.h"

#include "fs/format/lines.h"
#include "fs/fuse/device.h"
#include "fs/fuse/locks.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/request.h"
#include "fs/fuse/restart.h"
#include "fs/fuse/workers.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"

#include <unistd.h>

#define LONG_WRITE_NS NS_PER_S

enum {
	QUICK_WRITE = 64
};

/*
 * A descriptor can be passed on, so a line gets only the rights that both opener and writer have.
 */
static int joint_caller(const struct handle *handle, const struct caller *writer,
			struct caller *joint, struct error *err)
{
	const struct caller *opener = &handle->view.caller;
	const bool is_clone = handle->view.dir != handle->node.dir;
	const struct node node =
		is_clone
			? (struct node){ handle->view.dir,
					 node_find((struct node){ handle->view.dir, 0 }, CTL_NAME) }
			: handle->node;

	*joint = *writer;
	if (writer->uid == opener->uid && writer->gid != opener->gid && !writer->privileged)
		joint->gid = NOBODY;
	if (writer->uid == opener->uid)
		return 0;
	errno = 0;
	if (!node_allows(node, writer, W_OK))
		return is_shortage(errno) ? fail_shortage(err, errno)
					  : fail(err, EACCES,
						 "somebody else opened this file, and you may not "
						 "write to it");
	if (opener->uid == 0 || (opener->privileged && !writer->privileged))
		return 0;
	*joint = *opener;
	joint->thread = writer->thread;
	if (!writer->privileged)
		joint->uid = joint->gid = NOBODY;
	return 0;
}

struct writing {
	struct handle *handle;
	struct caller writer;
	const struct pending *pending; /* NULL if the line must run even if the writer is killed */
	uint64_t began_ns;
	bool is_recorded;
};

static int run_line(const struct writing *writing, const char *bytes, size_t length,
		    struct error *err)
{
	struct handle *handle = writing->handle;
	struct view view = handle->view;
	char line[MAX_LINE + 1];

	if (writing->pending && !pending_is_waiting(writing->pending))
		return fail(err, EINTR, "the writer was killed before this line");
	if (writing->pending && !writing->writer.privileged &&
	    clock_now_ns() > writing->began_ns + LONG_WRITE_NS && workers_are_awaited())
		return fail(err, ECONNABORTED,
			    "pmcfs is restarting, ending or out of threads, and cannot wait for "
			    "the rest of this write");
	if (dir_check_present(handle->view.dir, err) < 0 ||
	    line_clean(line, bytes, length, err) < 0 ||
	    joint_caller(handle, &writing->writer, &view.caller, err) < 0)
		return -1;
	handle->restoring |= skip_prefix(line, SAVED_HEADING) != NULL;
	view.caller.restoring = handle->restoring && !view.bank;
	log_debug("/%s: uid %u wrote: %s", view.dir->path, writing->writer.uid, line);
	return node_type(handle->node)->store(&view, line, err);
}

/* rmdir returns before the bank's counters, descriptors and memory are freed. */
static bool retiring_may_help(int code)
{
	return code == EDQUOT || code == EBUSY || code == ENOSPC || is_shortage(code);
}

static int store_line(const char *bytes, size_t length, void *context, struct error *err)
{
	struct writing *writing = context;
	const uint64_t retired = tree_retired();

	if (run_line(writing, bytes, length, err) == 0 ||
	    (retiring_may_help(err->code) && tree_await_retired(retired) &&
	     run_line(writing, bytes, length, err) == 0))
		return 0;
	refusal_record(writing->handle->node, writing->writer.uid, bytes, length, err);
	writing->is_recorded = true;
	return -1;
}

/* Calls lines_feed, and records its own failure, a lack of memory, in `errors`. */
static int feed(struct writing *writing, const char *bytes, size_t size, bool last,
		struct error *err)
{
	const int result =
		lines_feed(&writing->handle->tail, bytes, size, last, store_line, writing, err);

	if (result < 0 && !writing->is_recorded)
		refusal_record(writing->handle->node, writing->writer.uid, bytes, size, err);
	return result;
}

int writing_finish(struct handle *handle, struct error *err)
{
	struct writing writing = { .handle = handle, .writer = handle->tail_writer };

	return feed(&writing, "", 0, true, err);
}

/*
 * A buffered writer may continue after a failure, and the rest of a line must not run as a command.
 */
static int refuse_rest_of_line(const struct writing *writing, const char *bytes, size_t size,
			       struct error *err)
{
	error_set(err, writing->handle->cut_line_error,
		  "this is the rest of a line from a write that failed");
	refusal_record(writing->handle->node, writing->writer.uid, bytes, size, err);
	return -1;
}

/* If the daemon dies before it replies, the next must not run a part of a line, or run it again. */
static void record_cut_line(struct handle *handle)
{
	handle->unique = device_request()->header.unique;
	handle_record(handle);
}

void writing_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size,
		   off_t offset, struct fuse_file_info *info)
{
	struct handle *handle = request_handle(request, info);
	const bool is_cut = size >= SHORT_WRITE && bytes[size - 1] != '\n';
	struct pending pending;
	struct writing writing = { handle, request_caller(request), .pending = &pending,
				   .began_ns = clock_now_ns() };
	struct error err;
	int result = 0;

	(void)inode;
	(void)offset;
	if (!handle)
		return;
	handle_ref(handle);
	pending_begin(&pending, request, PENDING_CHANGE);
	if (size > QUICK_WRITE || log_is_debugging())
		thread_expect_delay();
	thread_lock(&handle->lock);
	const bool cuts_line = is_cut || handle->tail.length || handle->cut_line_error;
	const bool was_restoring = handle->restoring;
	const bool changes_record = cuts_line || !handle->has_written || handle->has_contents ||
				    handle->has_lost_contents;
	if (cuts_line)
		record_cut_line(handle);
	restart_allow();
	handle->has_written = true;
	handle->has_contents = handle->has_lost_contents = false;
	handle->has_tail = false; /* this write takes it over, so a flush need not wait */
	/* One user must not finish another's line. */
	if (handle->tail_writer.uid != writing.writer.uid)
		result = writing_finish(handle, &err);
	handle->tail_writer = writing.writer;
	handle->tail_owner = info->lock_owner;
	if (handle->cut_line_error)
		result = refuse_rest_of_line(&writing, bytes, size, &err);
	if (result == 0)
		result = feed(&writing, bytes, size, size < SHORT_WRITE, &err);
	handle->has_tail = handle->tail.length > 0;
	handle->cut_line_error = result < 0 && is_cut ? err.code : 0;
	if (changes_record || handle->restoring != was_restoring)
		handle_record(handle);
	pthread_mutex_unlock(&handle->lock);
	if (result < 0)
		pending_fail(&pending, err.code);
	request = result < 0 ? NULL : pending_take(&pending);
	if (!restart_take_write(request, size) && request)
		fuse_reply_write(request, size);
	handle_unref(handle);
}

/*
 * Every child that inherited the descriptor flushes too, so only the writer's own close ends a
 * line.
 */
void writing_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct handle *handle = handle_find(info->fh);
	struct pending pending;
	struct error err;

	(void)inode;
	if (!handle || !handle->has_tail) {
		if (handle)
			locks_flush(handle, info->lock_owner);
		reply_done(request);
		return;
	}
	handle_ref(handle);
	pending_begin(&pending, request, PENDING_CHANGE);
	thread_lock(&handle->lock);
	bool failed = false;
	if (info->lock_owner == handle->tail_owner) {
		record_cut_line(handle);
		failed = writing_finish(handle, &err) < 0;
		handle_record(handle);
	}
	pthread_mutex_unlock(&handle->lock);
	locks_flush(handle, info->lock_owner);
	if (failed)
		pending_fail(&pending, err.code);
	else if ((request = pending_take(&pending)))
		reply_done(request);
	handle_unref(handle);
}

#include "fs/writing.h"

#include "fs/files/files.h"
#include "fs/lines.h"
#include "fs/refusals.h"
#include "fs/session.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"

#include <unistd.h>

enum {
	QUICK_WRITE = 64
};

/* A descriptor can change hands, so a command gets only the rights that both users have. */
static int joint_caller(const struct handle *handle, const struct caller *writer,
			struct caller *joint, struct error *err)
{
	const struct caller *opener = &handle->view.caller;
	const bool is_clone = handle->view.home != handle->node.home;
	const struct node node =
		is_clone ? (struct node){ handle->view.home,
					  node_find(handle->view.home, ctl_file.name) }
			 : handle->node;

	*joint = *writer;
	if (writer->uid == opener->uid && writer->gid != opener->gid && !writer->privileged)
		joint->gid = NOBODY;
	if (writer->uid == opener->uid)
		return 0;
	if (!node_allows(node, writer, W_OK))
		return fail(err, EACCES,
			    "somebody else opened this file, and you may not write to it");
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
};

static int store_line(const char *bytes, size_t length, void *context, struct error *err)
{
	const struct writing *writing = context;
	const struct handle *handle = writing->handle;
	struct view view = handle->view;
	char line[MAX_LINE + 1];

	if (home_check_present(handle->view.home, err) == 0 &&
	    line_clean(line, bytes, length, err) == 0 &&
	    joint_caller(handle, &writing->writer, &view.caller, err) == 0) {
		log_debug("/%s: uid %u wrote: %s", view.home->path, writing->writer.uid, line);
		if (node_type(handle->node)->store(&view, line, err) == 0)
			return 0;
	}
	refusal_record(handle->node, writing->writer.uid, bytes, length, err);
	return -1;
}

int writing_finish(struct handle *handle, struct error *err)
{
	struct writing writing = { handle, handle->tail_writer };

	return lines_feed(&handle->tail, "", 0, true, store_line, &writing, err);
}

/* A buffered writer may go on after a failure, and the rest of its line is no command. */
static int refuse_rest_of_line(const struct writing *writing, const char *bytes, size_t size,
			       struct error *err)
{
	error_set(err, writing->handle->cut_line_error,
		  "this is the rest of a line from a write that failed");
	refusal_record(writing->handle->node, writing->writer.uid, bytes, size, err);
	return -1;
}

void writing_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size,
		   off_t offset, struct fuse_file_info *info)
{
	struct writing writing = { handle_of(info), request_caller(request) };
	struct handle *handle = writing.handle;
	struct error err;
	int result = 0;

	(void)inode;
	(void)offset;
	if (size > QUICK_WRITE || log_is_debugging())
		thread_expect_delay();
	thread_lock(&handle->lock);
	handle->has_written = true;
	handle->has_contents = false;
	/* One user must not finish another's line. */
	if (handle->tail_writer.uid != writing.writer.uid)
		result = writing_finish(handle, &err);
	handle->tail_writer = writing.writer;
	handle->tail_owner = info->lock_owner;
	if (handle->cut_line_error)
		result = refuse_rest_of_line(&writing, bytes, size, &err);
	if (result == 0)
		result = lines_feed(&handle->tail, bytes, size, size < SHORT_WRITE, store_line,
				    &writing, &err);
	handle->has_tail = handle->tail.length > 0;
	handle->cut_line_error =
		result < 0 && size >= SHORT_WRITE && bytes[size - 1] != '\n' ? err.code : 0;
	pthread_mutex_unlock(&handle->lock);
	if (result < 0)
		fuse_reply_err(request, err.code);
	else
		fuse_reply_write(request, size);
}

/* Every child that inherited the descriptor closes it too, perhaps in the middle of a line. */
void writing_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);
	struct error err;

	(void)inode;
	if (!handle->has_tail) {
		fuse_reply_err(request, 0);
		return;
	}
	thread_lock(&handle->lock);
	const bool failed =
		info->lock_owner == handle->tail_owner && writing_finish(handle, &err) < 0;
	pthread_mutex_unlock(&handle->lock);
	fuse_reply_err(request, failed ? err.code : 0);
}

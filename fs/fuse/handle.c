#include "fs/fuse/handle.h"

#include "fs/fuse/inode.h"
#include "fs/fuse/locks.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/request.h"
#include "fs/fuse/stream.h"
#include "fs/fuse/writing.h"
#include "fs/tree/create.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/access.h"
#include "pmc/base/thread.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static LIST_HEAD(, handle) handles;
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;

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
	 * The kernel may keep a clone's dentry, whose name is never reused, and gets ENOENT when it
	 * next asks for the mode. FUSE_NOTIFY_INVAL_ENTRY would wait for bank/'s i_rwsem.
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

void handle_unref(struct handle *handle)
{
	struct error ignored;

	if (--handle->references > 0)
		return;
	node_expect_delay(handle->node);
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
	const bool may_overdraw = node_type(handle->node) && node_type(handle->node)->over_quota;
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

/* Repeats default_permissions. A thread outside the PID namespace has unknown groups, and passes.
 */
static int check_mode(const struct handle *handle, int flags, struct error *err)
{
	const struct caller *caller = &handle->view.caller;
	const struct access access = node_access(handle->node);

	if (!inode_mode_may_be_stale(handle->inode) || !caller->thread)
		return 0;
	if (((flags & O_ACCMODE) == O_WRONLY || node_allows(handle->node, caller, R_OK)) &&
	    (!handle->writes || node_allows(handle->node, caller, W_OK)))
		return 0;
	const int overrides =
		thread_overrides_mode(caller->thread, access.uid, access.gid, handle->writes, err);
	if (overrides == 0)
		return fail(err, EACCES, "the file's mode has changed, and no longer allows this");
	return overrides < 0 ? -1 : 0;
}

static int open_file(struct handle *handle, const struct pending *pending,
		     struct fuse_file_info *info, struct error *err)
{
	const struct file_type *type = node_type(handle->node);

	if (check_mode(handle, info->flags, err) < 0 ||
	    identify_opener(type, &handle->view.caller, err) < 0 || handle_charge(handle, err) < 0)
		return -1;
	if (!type) {
		/* Only a fixed bank never changes its entries. */
		info->cache_readdir = info->keep_cache =
			!handle->node.index && handle->node.dir->kind == DIR_FIXED;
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
	handle->view = (struct view){ dir_ref(node.dir),	   node.dir->bank,
				      .metric = node_metric(node), .period = node_period(node),
				      .format = node_format(node), .caller = caller };
	node_slot(node, &handle->view.slot);
	pthread_mutex_init(&handle->lock, NULL);
	GUARD(&handles_lock);
	LIST_INSERT_HEAD(&handles, handle, link);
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
	node_expect_delay(node);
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

/* FUSE_RELEASE counts against max_background, so the reply goes before any slow work. */
void handle_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);

	(void)id;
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

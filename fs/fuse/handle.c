#include "fs/fuse/handle.h"

#include "fs/fuse/device.h"
#include "fs/fuse/inode.h"
#include "fs/fuse/locks.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/records.h"
#include "fs/fuse/request.h"
#include "fs/fuse/stream.h"
#include "fs/fuse/writing.h"
#include "fs/tree/create.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/access.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/thread.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	BUCKETS = 1024
};

static LIST_HEAD(, handle) handles[BUCKETS]; /* by id */
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;

struct handle *handle_find(uint64_t id)
{
	struct handle *handle;

	GUARD(&handles_lock);
	LIST_FOREACH(handle, &handles[id % BUCKETS], link)
		if (handle->id == id)
			break;
	return handle;
}

struct handle *request_handle(fuse_req_t request, const struct fuse_file_info *info)
{
	struct handle *handle = handle_find(info->fh);

	if (!handle)
		reply_error(request, ENODEV);
	return handle;
}

/* For when no request is being served. NULL starts at the first. */
static struct handle *next_handle(const struct handle *handle)
{
	struct handle *next = handle ? LIST_NEXT(handle, link) : NULL;

	for (size_t i = handle ? handle->id % BUCKETS + 1 : 0; !next && i < BUCKETS; i++)
		next = LIST_FIRST(&handles[i]);
	return next;
}

/* What a handle is made from again. The node's directory is NULL if it has gone. */
struct opening {
	struct node node, clone;
	uint64_t inode, unique;
	bool writes;
};

static void transfer_opening(struct state_io *io, struct opening *opening)
{
	record_transfer_node(io, &opening->node);
	record_transfer_node(io, &opening->clone);
	STATE(io, opening->inode, opening->unique, opening->writes);
}

/* A live record leaves out the contents, so that a read need not save it. */
static void transfer_progress(struct state_io *io, struct handle *handle)
{
	caller_transfer(io, &handle->view.caller);
	charge_transfer(io, &handle->charge);
	STATE(io, handle->has_contents, handle->has_lost_contents, handle->has_written,
	      handle->restoring, handle->cut_line_error, handle->unique);
	state_text(io, &handle->tail);
	if (handle->tail.length > 0) {
		caller_transfer(io, &handle->tail_writer);
		STATE(io, handle->tail_owner);
	}
	if (io->is_final) {
		state_text(io, &handle->contents);
		STATE(io, handle->contents_offset, handle->was_spliced);
	} else if (io->loading) {
		handle->has_lost_contents |= handle->has_contents || !handle->writes;
		handle->has_contents = false;
	}
}

static void save_handle(struct state_io *io, void *object)
{
	struct handle *handle = object;

	transfer_opening(io, &(struct opening){ handle->node,
						{ handle->view.dir, 0 },
						inode_id(handle->inode),
						handle->open_unique,
						handle->writes });
	transfer_progress(io, handle);
}

void handle_record(struct handle *handle)
{
	if (state_mode() == STATE_UNUSED)
		return;
	GUARD(&handles_lock);
	if (handle->is_open)
		state_save(RECORD_HANDLE, handle->id, save_handle, handle);
}

static void mark_closed(struct handle *handle)
{
	GUARD(&handles_lock);
	handle->is_open = false;
	state_drop(RECORD_HANDLE, handle->id);
}

/*
 * The kernel may keep a clone's dentry, whose name is never reused, and gets ENOENT when it next
 * asks for the mode. FUSE_NOTIFY_INVAL_ENTRY would wait for bank/'s i_rwsem.
 */
static void remove_clone(struct dir *dir)
{
	if (tree_remove(dir))
		inodes_forget_attributes(node_inode((struct node){ dir, 0 }));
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
	if (dir != handle->node.dir)
		remove_clone(dir);
	quota_return(&handle->charge);
	text_free(&handle->contents);
	text_free(&handle->tail);
	pthread_mutex_destroy(&handle->lock);
	dir_unref(dir);
	dir_unref(handle->node.dir);
	free(handle);
}

/* Whether it takes no time to open and close, however slow it is to read. */
static bool is_plain(struct node node)
{
	const struct file_type *type = node_type(node);

	return !type ||
	       (type->class == FILE_COUNTS && !type->store && !type->stream && !type->image);
}

void handle_unref(struct handle *handle)
{
	struct error ignored;

	if (--handle->references > 0)
		return;
	if (!is_plain(handle->node))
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

/* Takes over the reference. */
static void set_view_dir(struct handle *handle, struct dir *dir)
{
	dir_unref(handle->view.dir);
	handle->view.dir = dir;
	handle->view.bank = dir->bank;
}

static int open_clone(struct handle *handle, struct error *err)
{
	struct dir *clone = dir_create_bank(NULL, &handle->view.caller, err);

	if (!clone || tree_add(clone, err) < 0) {
		dir_unref(clone);
		return -1;
	}
	set_view_dir(handle, clone);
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
		/* A fixed bank never changes its entries, and the root does so with its mtime. */
		info->cache_readdir = info->keep_cache =
			!handle->node.index &&
			(handle->node.dir->kind == DIR_FIXED || handle->node.dir->kind == DIR_ROOT);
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
		handle->stream = stream_open(handle->id, handle->node, &handle->view, err);
		return handle->stream ? 0 : -1;
	}
	return type->makes_clone ? open_clone(handle, err) : 0;
}

static struct handle *handle_create(uint64_t id, struct node node, struct caller caller,
				    bool writes, struct error *err)
{
	struct handle *handle = allocate(sizeof(*handle), err);

	if (!handle)
		return NULL;
	handle->id = id;
	handle->references = 1;
	handle->node = (struct node){ dir_ref(node.dir), node.index };
	handle->writes = writes;
	handle->view = (struct view){ dir_ref(node.dir),	   node.dir->bank,
				      .metric = node_metric(node), .period = node_period(node),
				      .format = node_format(node), .caller = caller };
	node_slot(node, &handle->view.slot);
	pthread_mutex_init(&handle->lock, NULL);
	GUARD(&handles_lock);
	LIST_INSERT_HEAD(&handles[id % BUCKETS], handle, link);
	return handle;
}

static bool reply_open(fuse_req_t request, struct handle *handle, struct fuse_file_info *info)
{
	info->fh = handle->id;
	handle->open_unique = device_request()->header.unique;
	pthread_mutex_lock(&handles_lock);
	handle->is_open = true;
	pthread_mutex_unlock(&handles_lock);
	if (handle->stream)
		stream_record(handle->stream);
	handle_record(handle);
	if (fuse_reply_open(request, info) == 0)
		return true;
	mark_closed(handle);
	return false;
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
	if (!is_plain(node))
		node_expect_delay(node);
	struct handle *handle = handle_create(record_new_id(), node, caller,
					      (info->flags & O_ACCMODE) != O_RDONLY, &err);
	if (handle)
		handle->inode = inode;
	pending_begin(&pending, request, PENDING_QUERY);
	if (!handle || open_file(handle, &pending, info, &err) < 0) {
		refusal_record_action(node, caller.uid, "open", &err);
		inode_close(inode);
		if (handle)
			handle_free(handle);
		pending_fail(&pending, err.code);
	} else if (!(request = pending_take(&pending)) || !reply_open(request, handle, info)) {
		inode_close(inode);
		handle_free(handle);
	}
	dir_unref(node.dir);
}

/* FUSE_RELEASE counts against max_background, so the reply goes before any slow work. */
void handle_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct handle *handle = handle_find(info->fh);

	(void)id;
	if (!handle) {
		reply_done(request);
		return;
	}
	mark_closed(handle);
	locks_release(handle);
	inode_close(handle->inode);
	reply_done(request);
	handle_unref(handle);
}

void handles_close_all(void)
{
	for (struct handle *handle = next_handle(NULL), *next; handle; handle = next) {
		next = next_handle(handle);
		locks_release(handle);
		inode_close(handle->inode);
		handle_free(handle);
	}
}

void handles_record(void)
{
	for (struct handle *handle = NULL; (handle = next_handle(handle));) {
		if (handle->stream)
			stream_record(handle->stream);
		handle_record(handle);
		locks_record(handle);
	}
}

void handles_park(void)
{
	for (struct handle *handle = NULL; (handle = next_handle(handle));) {
		if (handle->stream)
			stream_park(handle->stream);
		locks_park(handle);
	}
}

static void restore(struct state_io *io, const struct opening *opening)
{
	const struct file_type *type = node_type(opening->node);
	struct error err;
	struct handle *handle =
		handle_create(io->id, opening->node, (struct caller){ 0 }, opening->writes, &err);

	if (!handle)
		state_refuse(&err);
	transfer_progress(io, handle);
	handle->is_open = true;
	handle->inode = inode_adopt_open(opening->inode, &handle->snapshot);
	set_view_dir(handle, dir_ref(opening->clone.dir));
	if (!io->is_final && device_is_unanswered(handle->unique)) {
		text_free(&handle->tail);
		handle->cut_line_error = ECONNABORTED;
	}
	handle->has_tail = handle->tail.length > 0;
	if (type && type->stream)
		handle->stream = stream_adopt(handle->id, handle->node, &handle->view);
}

static void adopt_handle(struct state_io *io, void *unused)
{
	struct opening opening = { 0 };

	(void)unused;
	transfer_opening(io, &opening);
	if (opening.node.dir && opening.clone.dir && !device_was_releasing(io->id) &&
	    !device_is_unanswered(opening.unique))
		restore(io, &opening);
	else
		record_skip(io, RECORD_HANDLE);
	dir_unref(opening.node.dir);
	dir_unref(opening.clone.dir);
}

void handles_adopt(void)
{
	state_load_all(RECORD_HANDLE, adopt_handle, NULL);
	locks_adopt();
}

void handles_resume(void)
{
	struct pairmap clones = PAIRMAP_OF(uint64_t); /* by id: those that are open */
	bool is_complete = true;

	for (struct handle *handle = NULL; (handle = next_handle(handle));) {
		if (handle->stream)
			stream_resume(handle->stream);
		if (handle->view.dir != handle->node.dir)
			is_complete &= pairmap_add(&clones, handle->view.dir->id, 0) != NULL;
	}
	for (struct dir *dir = NULL; is_complete && (dir = tree_next(dir));)
		if (dir->kind == DIR_CLONE && !pairmap_find(&clones, dir->id, 0))
			remove_clone(dir);
	pairmap_clear(&clones);
}

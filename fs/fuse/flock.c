#include "fs/fuse/flock.h"

#include "fs/fuse/pending.h"
#include "fs/fuse/reply.h"
#include "fs/tree/refusals.h"

#include <sys/file.h>

/* An open file's lock. The list in its home, and these, are under the home's lock. */
struct file_lock {
	unsigned file; /* a node index */
	bool is_exclusive, is_held;
	struct pending request;
	LIST_ENTRY(file_lock) link;
};

static bool has_conflict(const struct dir *dir, const struct file_lock *wanted)
{
	const struct file_lock *other;

	LIST_FOREACH(other, &dir->file_locks, link)
		if (other->is_held && other->file == wanted->file &&
		    (other->is_exclusive || wanted->is_exclusive))
			return true;
	return false;
}

static void grant_waiting(struct dir *dir)
{
	struct file_lock *lock;

	LIST_FOREACH(lock, &dir->file_locks, link) {
		if (!pending_is_waiting(&lock->request) || has_conflict(dir, lock))
			continue;
		fuse_req_t request = pending_take(&lock->request);
		lock->is_held = request != NULL;
		if (request)
			reply_done(request);
	}
}

static struct file_lock *find_or_add(struct handle *handle, struct error *err)
{
	if (!handle->file_lock && (handle->file_lock = allocate(sizeof(struct file_lock), err))) {
		handle->file_lock->file = handle->node.index;
		LIST_INSERT_HEAD(&handle->node.dir->file_locks, handle->file_lock, link);
	}
	return handle->file_lock;
}

/* As in the kernel, a lock is dropped before it is converted. */
static void change(struct dir *dir, struct file_lock *lock, fuse_req_t request, int operation)
{
	pending_fail(&lock->request, EINTR);
	lock->is_held = false;
	lock->is_exclusive = operation & LOCK_EX;
	if (operation & LOCK_UN) {
		reply_done(request);
	} else if (!has_conflict(dir, lock)) {
		lock->is_held = true;
		reply_done(request);
	} else if (operation & LOCK_NB) {
		reply_error(request, EWOULDBLOCK);
	} else {
		pending_begin(&lock->request, request, PENDING_ENDLESS);
	}
	grant_waiting(dir);
}

void flock_request(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info, int operation)
{
	struct handle *handle = handle_ref(handle_of(info));
	struct dir *dir = handle->node.dir;
	struct error err;

	(void)inode;
	pthread_mutex_lock(&dir->lock);
	struct file_lock *lock = find_or_add(handle, &err);
	if (lock)
		change(dir, lock, request, operation);
	pthread_mutex_unlock(&dir->lock);
	if (!lock)
		reply_error(request, refusal_record_action(handle->node, handle->view.caller.uid,
							   "flock", &err));
	handle_unref(handle);
}

void flock_release(struct handle *handle)
{
	struct dir *dir = handle->node.dir;

	pthread_mutex_lock(&dir->lock);
	if (handle->file_lock) {
		pending_fail(&handle->file_lock->request, ENODEV);
		LIST_REMOVE(handle->file_lock, link);
		free(handle->file_lock);
		handle->file_lock = NULL;
		grant_waiting(dir);
	}
	pthread_mutex_unlock(&dir->lock);
}

#include "fs/fuse/locks.h"

#include "fs/fuse/device.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/records.h"
#include "fs/fuse/request.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <search.h>
#include <sys/file.h>

enum {
	MAX_LOCKS_EACH = 256
};

/* A lock that is held or awaited. Its directory's lock guards it. */
struct file_lock {
	struct handle *handle;
	bool is_flock;	/* flock and fcntl locks ignore each other */
	uint64_t owner; /* the kernel's lock_owner, or the handle for flock */
	short type;	/* F_RDLCK, F_WRLCK or F_UNLCK */
	pid_t pid;
	bool is_held;
	uint64_t id;
	struct pending request;
	struct raw_request raw_request;
	LIST_ENTRY(file_lock) in_handle, in_waiters;
};

static struct dir *dir_of(const struct file_lock *lock)
{
	return lock->handle->node.dir;
}

static int compare_files(const struct file_lock *a, const struct file_lock *b)
{
	return COMPARE(a->handle->node.index, b->handle->node.index) ?: a->is_flock - b->is_flock;
}

static int compare_locks(const void *left, const void *right)
{
	const struct file_lock *a = left, *b = right;

	return compare_files(a, b) ?: COMPARE(a->owner, b->owner);
}

static int match_lower_owner(const void *wanted, const void *held)
{
	return compare_files(wanted, held) ?: -(compare_locks(wanted, held) <= 0);
}

static int match_higher_owner(const void *wanted, const void *held)
{
	return compare_files(wanted, held) ?: compare_locks(wanted, held) >= 0;
}

static struct file_lock *find_held(const struct file_lock *wanted, comparison_fn_t match)
{
	struct file_lock *const *found = tfind(wanted, &dir_of(wanted)->held_locks, match);

	return found ? *found : NULL;
}

/* A write lock is held alone, so any other owner's lock stands for them all. */
static const struct file_lock *find_conflict(const struct file_lock *wanted)
{
	const struct file_lock *other =
		find_held(wanted, match_lower_owner) ?: find_held(wanted, match_higher_owner);

	return other && (other->type == F_WRLCK || wanted->type == F_WRLCK) ? other : NULL;
}

static void transfer_lock(struct state_io *io, struct file_lock *lock)
{
	STATE(io, lock->is_flock, lock->owner, lock->type, lock->pid);
}

static void save_lock(struct state_io *io, void *object)
{
	struct file_lock *lock = object;

	state_number(io, lock->handle->id);
	transfer_lock(io, lock);
}

static void drop(struct file_lock *lock)
{
	if (!lock)
		return;
	pending_fail(&lock->request, ENODEV);
	state_drop(RECORD_LOCK, lock->id);
	if (lock->is_held)
		tdelete(lock, &dir_of(lock)->held_locks, compare_locks);
	else
		LIST_REMOVE(lock, in_waiters);
	LIST_REMOVE(lock, in_handle);
	free(lock);
}

/* Takes the place and the record of a lock that this converts. Fails for want of memory. */
static bool hold(struct file_lock *lock)
{
	struct file_lock **place = tsearch(lock, &dir_of(lock)->held_locks, compare_locks);

	if (place && *place != lock) {
		lock->id = (*place)->id;
		LIST_REMOVE(*place, in_handle);
		free(*place);
		*place = lock;
	}
	return lock->is_held = place;
}

/* Grants one lock that no longer conflicts, or frees one whose caller has left. */
static bool serve_waiter(struct dir *dir)
{
	struct file_lock *lock;

	/* NOLINTBEGIN(clang-analyzer-unix.Malloc): LIST_REMOVE updates the head */
	LIST_FOREACH(lock, &dir->lock_waiters, in_waiters) {
		if (pending_is_waiting(&lock->request) && find_conflict(lock))
			continue;
		fuse_req_t request = pending_take(&lock->request);
		if (request && hold(lock)) {
			LIST_REMOVE(lock, in_waiters);
			state_save(RECORD_LOCK, lock->id, save_lock, lock);
			reply_done(request);
			return true;
		}
		if (request)
			reply_error(request, ENOLCK);
		drop(lock);
		return true;
	}
	/* NOLINTEND(clang-analyzer-unix.Malloc) */
	return false;
}

static void serve_waiters_and_unlock(struct dir *dir)
{
	while (serve_waiter(dir))
		continue;
	pthread_mutex_unlock(&dir->lock);
}

/* A file that is open only for reading gets no FLUSH, so its exited owners' locks stay. */
static bool has_too_many(const struct handle *handle)
{
	const struct file_lock *lock;
	unsigned count = 0;

	if (!handle->view.caller.privileged)
		LIST_FOREACH(lock, &handle->locks, in_handle)
			count++;
	return count >= MAX_LOCKS_EACH;
}

static void change(fuse_req_t request, const struct fuse_file_info *info, struct file_lock wanted,
		   bool may_wait)
{
	struct handle *handle = request_handle(request, info);
	struct file_lock *lock = NULL;
	struct error err;

	if (!handle)
		return;
	struct dir *dir = handle->node.dir;
	wanted.handle = handle;
	if (wanted.type != F_UNLCK && !(lock = allocate(sizeof(*lock), &err))) {
		reply_refusal(request, handle->node, "flock", &err);
		return;
	}
	pthread_mutex_lock(&dir->lock);
	/* As in the kernel, flock drops a lock before it converts it, and fcntl does not. */
	if (!lock || wanted.is_flock)
		drop(find_held(&wanted, compare_locks));
	if (!lock) {
		reply_done(request);
	} else if (!may_wait && find_conflict(&wanted)) {
		reply_error(request, EAGAIN);
		free(lock);
	} else if (has_too_many(handle)) {
		reply_error(request, ENOLCK);
		free(lock);
	} else {
		*lock = wanted;
		lock->id = record_new_id();
		lock->raw_request = *device_request();
		LIST_INSERT_HEAD(&handle->locks, lock, in_handle);
		LIST_INSERT_HEAD(&dir->lock_waiters, lock, in_waiters);
		pending_begin(&lock->request, request, PENDING_ENDLESS);
	}
	serve_waiters_and_unlock(dir);
}

void locks_flock(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, int operation)
{
	const short type = operation & LOCK_UN ? F_UNLCK : operation & LOCK_EX ? F_WRLCK : F_RDLCK;

	(void)id;
	change(request, info,
	       (struct file_lock){ .is_flock = true, .owner = info->fh, .type = type },
	       !(operation & LOCK_NB));
}

void locks_setlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		 struct flock *range, int may_wait)
{
	const struct file_lock wanted = { .owner = info->lock_owner,
					  .type = range->l_type,
					  .pid = range->l_pid };

	(void)id;
	change(request, info, wanted, may_wait);
}

void locks_getlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		 struct flock *range)
{
	const struct file_lock wanted = { request_handle(request, info), .owner = info->lock_owner,
					  .type = range->l_type };

	(void)id;
	if (!wanted.handle)
		return;
	pthread_mutex_lock(&dir_of(&wanted)->lock);
	const struct file_lock *other = find_conflict(&wanted);
	*range = other ? (struct flock){ .l_type = other->type, .l_pid = other->pid }
		       : (struct flock){ .l_type = F_UNLCK };
	pthread_mutex_unlock(&dir_of(&wanted)->lock);
	fuse_reply_lock(request, range);
}

void locks_flush(struct handle *handle, uint64_t owner)
{
	pthread_mutex_lock(&handle->node.dir->lock);
	drop(find_held(&(struct file_lock){ handle, .owner = owner }, compare_locks));
	serve_waiters_and_unlock(handle->node.dir);
}

void locks_release(struct handle *handle)
{
	struct dir *dir = handle->node.dir;

	pthread_mutex_lock(&dir->lock);
	for (struct file_lock *lock = LIST_FIRST(&handle->locks), *next; lock; lock = next) {
		next = LIST_NEXT(lock, in_handle);
		drop(lock);
	}
	serve_waiters_and_unlock(dir);
}

void locks_record(const struct handle *handle)
{
	struct file_lock *lock;

	GUARD(&handle->node.dir->lock);
	LIST_FOREACH(lock, &handle->locks, in_handle)
		if (lock->is_held)
			state_save(RECORD_LOCK, lock->id, save_lock, lock);
}

void locks_park(const struct handle *handle)
{
	GUARD(&handle->node.dir->lock);
	for (struct file_lock *lock = LIST_FIRST(&handle->locks), *next; lock; lock = next) {
		next = LIST_NEXT(lock, in_handle);
		if (!lock->is_held) {
			device_park(pending_take(&lock->request), &lock->raw_request);
			drop(lock);
		}
	}
}

static void adopt_lock(struct state_io *io, void *unused)
{
	struct file_lock *lock = state_allocate(sizeof(*lock));

	(void)unused;
	*lock = (struct file_lock){ handle_find(state_number(io, 0)), .id = io->id };
	transfer_lock(io, lock);
	if (lock->handle) {
		state_require_memory(hold(lock));
		LIST_INSERT_HEAD(&lock->handle->locks, lock, in_handle);
	} else {
		record_skip(io, RECORD_LOCK);
		free(lock);
	}
}

void locks_adopt(void)
{
	state_load_all(RECORD_LOCK, adopt_lock, NULL);
}

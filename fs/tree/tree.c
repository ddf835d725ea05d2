#include "fs/tree/tree.h"

#include "pmc/bank/handover.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The same directories, sorted in two ways. */
static struct dir **by_id, **by_path;
static size_t dir_count, fixed_count;
static uint64_t next_id, last_clone;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t unlinked_count;
static _Atomic uint64_t retired_count;
static pthread_cond_t bank_retired = PTHREAD_COND_INITIALIZER;

static bool id_is_below(const struct dir *dir, const void *id)
{
	return dir->id < *(const uint64_t *)id;
}

static bool path_is_below(const struct dir *dir, const void *path)
{
	return strcmp(dir->path, path) < 0;
}

/* Where the key is, or would go. */
static size_t position(struct dir *const *dirs, bool (*is_below)(const struct dir *, const void *),
		       const void *key)
{
	size_t low = 0, high = dir_count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (is_below(dirs[middle], key))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct dir *tree_find(const char *path)
{
	GUARD(&lock);
	const size_t at = position(by_path, path_is_below, path);
	const bool found = at < dir_count && strcmp(by_path[at]->path, path) == 0;
	return found ? dir_ref(by_path[at]) : NULL;
}

static struct dir *find_between(uint64_t first, uint64_t last)
{
	GUARD(&lock);
	const size_t at = position(by_id, id_is_below, &first);
	return at < dir_count && by_id[at]->id <= last ? dir_ref(by_id[at]) : NULL;
}

struct dir *tree_find_id(uint64_t id)
{
	return find_between(id, id);
}

struct dir *tree_next(struct dir *dir)
{
	const uint64_t first = dir ? dir->id + 1 : 0;

	dir_unref(dir);
	return find_between(first, UINT64_MAX);
}

/* A machine with a few CPUs and no other banks is read sooner than another thread is woken. */
enum {
	MAX_QUICK_DIRS = 8
};

int tree_each_bank(bank_visitor *visit, void *context, struct error *err)
{
	pthread_mutex_lock(&lock);
	const uint64_t end = next_id;
	const bool is_large = dir_count > MAX_QUICK_DIRS;
	pthread_mutex_unlock(&lock);
	if (is_large)
		thread_expect_delay();
	for (struct dir *dir = NULL; (dir = tree_next(dir));) {
		/* A bank that comes or goes meanwhile is left out, so that no name comes twice. */
		if (dir->bank && dir->id < end && visit(dir->bank, context, err) < 0 &&
		    err->code != ENODEV) {
			dir_unref(dir);
			return -1;
		}
	}
	return 0;
}

static void transfer_numbers(struct state_io *io, void *unused)
{
	(void)unused;
	STATE(io, next_id, last_clone);
}

void tree_save_numbers(void)
{
	GUARD(&lock);
	state_save(RECORD_TREE, 0, transfer_numbers, NULL);
}

void tree_adopt_numbers(void)
{
	state_load(RECORD_TREE, 0, transfer_numbers, NULL);
}

uint64_t tree_next_clone(void)
{
	GUARD(&lock);
	return ++last_clone;
}

/* Needs the lock. Its id is, or will be, the highest. */
static int insert(struct dir *dir, struct error *err)
{
	const size_t at = position(by_path, path_is_below, dir->path);

	if (at < dir_count && strcmp(by_path[at]->path, dir->path) == 0)
		return fail(err, EEXIST, "%s exists already", dir->path);
	if (dir_is_in_banks(dir) && dir_count - fixed_count >= MAX_BANKS)
		return fail(err, E2BIG, "there are %d banks already; remove some", MAX_BANKS);
	if (!ARRAY_GROW(by_id, dir_count) || !ARRAY_GROW(by_path, dir_count))
		return fail_memory(err);
	memmove(&by_path[at + 1], &by_path[at], (dir_count - at) * sizeof(struct dir *));
	by_path[at] = by_id[dir_count++] = dir_ref(dir);
	fixed_count += !dir_is_in_banks(dir);
	return 0;
}

int tree_insert(struct dir *dir, struct error *err)
{
	GUARD(&lock);
	dir->is_recorded = true;
	return insert(dir, err);
}

/* The directory's record comes last, since a bank without one is dropped. */
void tree_record(struct dir *dir)
{
	if (dir->bank)
		bank_record_as(dir->bank, dir->id);
	pthread_mutex_lock(&dir->lock);
	dir->is_recorded = true;
	pthread_mutex_unlock(&dir->lock);
	dir_record_profiles(dir);
	dir_save(dir);
}

int tree_add(struct dir *dir, struct error *err)
{
	pthread_mutex_lock(&lock);
	const int result = insert(dir, err);
	if (result == 0) {
		dir->id = next_id++;
		state_save(RECORD_TREE, 0, transfer_numbers, NULL);
	}
	pthread_mutex_unlock(&lock);
	if (result == 0)
		tree_record(dir);
	return result;
}

static void remove_at(struct dir **dirs, size_t at)
{
	memmove(&dirs[at], &dirs[at + 1], (dir_count - at - 1) * sizeof(struct dir *));
}

bool tree_unlink(struct dir *dir)
{
	GUARD(&lock);
	const bool present = !atomic_exchange(&dir->gone, true);
	if (present) {
		remove_at(by_id, position(by_id, id_is_below, &dir->id));
		remove_at(by_path, position(by_path, path_is_below, dir->path));
		dir_count--;
		unlinked_count++;
		pthread_mutex_lock(&dir->lock);
		state_drop(RECORD_DIR, dir->id);
		quota_return(&dir->charge);
		dir->charge.uid = 0;
		pthread_mutex_unlock(&dir->lock);
	}
	return present;
}

void tree_retire(struct dir *dir)
{
	tree_hooks.wake_streams(dir);
	if (dir->bank)
		bank_retire(dir->bank);
	if (dir->archive)
		archives->sync(dir->archive);
	tree_hooks.expire_snapshots(dir);
	pthread_mutex_lock(&lock);
	retired_count++;
	pthread_cond_broadcast(&bank_retired);
	pthread_mutex_unlock(&lock);
	dir_unref(dir);
}

bool tree_remove(struct dir *dir)
{
	const bool present = tree_unlink(dir);

	if (present)
		tree_retire(dir);
	return present;
}

uint64_t tree_retired(void)
{
	return retired_count;
}

bool tree_await_retired(uint64_t before)
{
	thread_expect_delay();
	GUARD(&lock);
	for (const uint64_t goal = unlinked_count; retired_count < goal;)
		pthread_cond_wait(&bank_retired, &lock);
	return retired_count > before;
}

void tree_clear(void)
{
	while (dir_count > 0)
		tree_remove(by_id[dir_count - 1]);
	free(by_id);
	free(by_path);
	by_id = by_path = NULL;
	fixed_count = next_id = 0;
}

#include "fs/tree/tree.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The same homes, sorted in two ways. */
static struct home **by_id, **by_path;
static size_t home_count, fixed_count;
static uint64_t next_id;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t unlinked_count;
static _Atomic uint64_t retired_count;
static pthread_cond_t bank_retired = PTHREAD_COND_INITIALIZER;

static bool id_is_below(const struct home *home, const void *id)
{
	return home->id < *(const uint64_t *)id;
}

static bool path_is_below(const struct home *home, const void *path)
{
	return strcmp(home->path, path) < 0;
}

/* Where the key is, or would go. */
static size_t position(struct home *const *homes,
		       bool (*is_below)(const struct home *, const void *), const void *key)
{
	size_t low = 0, high = home_count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (is_below(homes[middle], key))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct home *tree_find(const char *path)
{
	pthread_mutex_lock(&lock);
	const size_t at = position(by_path, path_is_below, path);
	const bool found = at < home_count && strcmp(by_path[at]->path, path) == 0;
	struct home *home = found ? home_ref(by_path[at]) : NULL;
	pthread_mutex_unlock(&lock);
	return home;
}

static struct home *find_between(uint64_t first, uint64_t last)
{
	pthread_mutex_lock(&lock);
	const size_t at = position(by_id, id_is_below, &first);
	struct home *home = at < home_count && by_id[at]->id <= last ? home_ref(by_id[at]) : NULL;
	pthread_mutex_unlock(&lock);
	return home;
}

struct home *tree_find_id(uint64_t id)
{
	return find_between(id, id);
}

struct home *tree_next(struct home *home)
{
	const uint64_t first = home ? home->id + 1 : 0;

	home_unref(home);
	return find_between(first, UINT64_MAX);
}

int tree_each_bank(bank_visitor *visit, void *context, struct error *err)
{
	pthread_mutex_lock(&lock);
	const uint64_t end = next_id;
	pthread_mutex_unlock(&lock);
	for (struct home *home = NULL; (home = tree_next(home));) {
		/* A bank that comes or goes meanwhile is left out, so that no name comes twice. */
		if (home->bank && home->id < end && visit(home->bank, context, err) < 0 &&
		    err->code != ENODEV) {
			home_unref(home);
			return -1;
		}
	}
	return 0;
}

static int insert(struct home *home, struct error *err)
{
	const size_t at = position(by_path, path_is_below, home->path);
	struct home **grown;

	if (at < home_count && strcmp(by_path[at]->path, home->path) == 0)
		return fail(err, EEXIST, "%s exists already", home->path);
	if (home_is_in_nursery(home) && home_count - fixed_count >= MAX_BANKS)
		return fail(err, E2BIG, "there are %d banks already; remove some", MAX_BANKS);
	if (!(grown = array_grow(by_id, home_count, sizeof(struct home *))))
		return fail_memory(err);
	by_id = grown;
	if (!(grown = array_grow(by_path, home_count, sizeof(struct home *))))
		return fail_memory(err);
	by_path = grown;
	memmove(&by_path[at + 1], &by_path[at], (home_count - at) * sizeof(struct home *));
	home->id = next_id++;
	by_path[at] = by_id[home_count++] = home_ref(home);
	fixed_count += !home_is_in_nursery(home);
	return 0;
}

int tree_add(struct home *home, struct error *err)
{
	pthread_mutex_lock(&lock);
	const int result = insert(home, err);
	pthread_mutex_unlock(&lock);
	return result;
}

static void remove_at(struct home **homes, size_t at)
{
	memmove(&homes[at], &homes[at + 1], (home_count - at - 1) * sizeof(struct home *));
}

bool tree_unlink(struct home *home)
{
	pthread_mutex_lock(&lock);
	const bool present = !atomic_exchange(&home->gone, true);
	if (present) {
		remove_at(by_id, position(by_id, id_is_below, &home->id));
		remove_at(by_path, position(by_path, path_is_below, home->path));
		home_count--;
		unlinked_count++;
		quota_return(&home->charge);
		home->charge.uid = 0;
	}
	pthread_mutex_unlock(&lock);
	return present;
}

void tree_retire(struct home *home)
{
	tree_hooks.wake_streams(home);
	if (home->bank)
		bank_retire(home->bank);
	tree_hooks.expire_snapshots(home);
	pthread_mutex_lock(&lock);
	retired_count++;
	pthread_cond_broadcast(&bank_retired);
	pthread_mutex_unlock(&lock);
	home_unref(home);
}

bool tree_remove(struct home *home)
{
	const bool present = tree_unlink(home);

	if (present)
		tree_retire(home);
	return present;
}

uint64_t tree_retired(void)
{
	return retired_count;
}

bool tree_await_retired(uint64_t before)
{
	thread_expect_delay();
	pthread_mutex_lock(&lock);
	for (const uint64_t goal = unlinked_count; retired_count < goal;)
		pthread_cond_wait(&bank_retired, &lock);
	pthread_mutex_unlock(&lock);
	return retired_count > before;
}

void tree_clear(void)
{
	while (home_count > 0)
		tree_remove(by_id[home_count - 1]);
	free(by_id);
	free(by_path);
	by_id = by_path = NULL;
	fixed_count = next_id = 0;
}

#include "pmc/target/cgroup_watch.h"

#include "pmc/base/thread.h"

#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <zlib.h>

enum {
	BUCKETS = 1024
};

struct name {
	uint32_t hash;
	int wd;
	int seen; /* directories of this name that were watched, less those removed */
	struct cgroup_watch *watch;
	LIST_ENTRY(name) link;
};

struct cgroup_watch {
	uint64_t key;
	bool queued;
	LIST_ENTRY(cgroup_watch) link;
	size_t count, depth; /* `depth` names are the path's; one more may be a file's */
	struct name names[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, name) buckets[BUCKETS];
static LIST_HEAD(, cgroup_watch) queue;
static size_t keyed;

static uint32_t hash(const char *name)
{
	return (uint32_t)crc32_z(0, (const Bytef *)name, strcspn(name, "/"));
}

static void add_name(struct cgroup_watch *watch, const char *name)
{
	watch->names[watch->count++] = (struct name){ hash(name), .watch = watch };
}

struct cgroup_watch *cgroup_watch_create(const char *path, const char *file, struct error *err)
{
	size_t count = 1 + (file != NULL);

	for (const char *at = path; (at = strchr(at, '/')); at++)
		count++;
	struct cgroup_watch *watch = allocate(sizeof(*watch) + count * sizeof(struct name), err);
	if (!watch)
		return NULL;
	add_name(watch, path);
	for (const char *at = path; (at = strchr(at, '/')); at++)
		add_name(watch, at + 1);
	watch->depth = watch->count;
	if (file)
		add_name(watch, file);
	return watch;
}

void cgroup_watch_set_key(struct cgroup_watch *watch, uint64_t key)
{
	GUARD(&lock);
	for (size_t i = 0; !watch->key && i < watch->count; i++) {
		struct name *name = &watch->names[i];

		LIST_INSERT_HEAD(&buckets[name->hash % BUCKETS], name, link);
	}
	keyed += !watch->key;
	watch->key = key;
}

void cgroup_watch_destroy(struct cgroup_watch *watch)
{
	if (!watch)
		return;
	GUARD(&lock);
	for (size_t i = 0; watch->key && i < watch->count; i++)
		LIST_REMOVE(&watch->names[i], link);
	if (watch->queued)
		LIST_REMOVE(watch, link);
	keyed -= watch->key != 0;
	free(watch);
}

void cgroup_watch_transfer(struct state_io *io, struct cgroup_watch *watch)
{
	GUARD(&lock);
	for (size_t i = 0; i < watch->depth; i++)
		STATE(io, watch->names[i].wd, watch->names[i].seen);
}

void cgroup_watch_set_wd(struct cgroup_watch *watch, size_t depth, int wd)
{
	GUARD(&lock);
	if (depth < watch->depth && watch->names[depth].wd != wd) {
		watch->names[depth].wd = wd;
		if (depth > 0)
			watch->names[depth - 1].seen++;
	}
}

void cgroup_watch_note_cgroup(struct cgroup_watch *watch)
{
	GUARD(&lock);
	watch->names[watch->depth - 1].seen++;
}

bool cgroup_watch_take_unseen(struct cgroup_watch *watch)
{
	bool unseen = false;

	GUARD(&lock);
	for (struct name *name = watch->names; name < watch->names + watch->depth; name++) {
		unseen |= name->seen < 0;
		name->seen = name->seen < 0 ? 0 : name->seen;
	}
	return unseen;
}

void cgroup_watches_note_removal(const char *name, int wd)
{
	const uint32_t wanted = hash(name);
	struct name *each;

	GUARD(&lock);
	LIST_FOREACH(each, &buckets[wanted % BUCKETS], link)
		each->seen -= each->hash == wanted && each->wd == wd;
}

static void enqueue(struct cgroup_watch *watch)
{
	if (!watch->queued)
		LIST_INSERT_HEAD(&queue, watch, link);
	watch->queued = true;
}

void cgroup_watches_queue(const char *name)
{
	const uint32_t wanted = name ? hash(name) : 0;
	const size_t first = wanted % BUCKETS, end = name ? first + 1 : BUCKETS;
	const struct name *each;

	GUARD(&lock);
	for (size_t i = first; i < end; i++)
		LIST_FOREACH(each, &buckets[i], link)
			if (!name || each->hash == wanted)
				enqueue(each->watch);
}

uint64_t cgroup_watches_next(void)
{
	uint64_t key = 0;

	GUARD(&lock);
	struct cgroup_watch *watch = LIST_FIRST(&queue);
	if (watch) {
		LIST_REMOVE(watch, link);
		watch->queued = false;
		key = watch->key;
	}
	return key;
}

bool cgroup_watches_exist(void)
{
	GUARD(&lock);
	return keyed > 0;
}

#include "pmc/target/cgroup_watch.h"

#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <zlib.h>

enum {
	BUCKETS = 1024
};

struct name {
	uint32_t hash;
	int watch;
	int seen; /* directories of this name that were looked into, less those that were removed */
	struct interest *interest;
	LIST_ENTRY(name) link;
};

struct interest {
	uint64_t key;
	bool queued;
	LIST_ENTRY(interest) link;
	size_t count, depth; /* of all names, and of those on the path */
	struct name names[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, name) buckets[BUCKETS];
static LIST_HEAD(, interest) queue;
static size_t keyed;

static uint32_t hash(const char *name)
{
	return (uint32_t)crc32_z(0, (const Bytef *)name, strcspn(name, "/"));
}

static void add_name(struct interest *interest, const char *name)
{
	interest->names[interest->count++] = (struct name){ hash(name), .interest = interest };
}

struct interest *interest_create(const char *path, const char *file, struct error *err)
{
	size_t count = 1 + (file != NULL);

	for (const char *at = path; (at = strchr(at, '/')); at++)
		count++;
	struct interest *interest = allocate(sizeof(*interest) + count * sizeof(struct name), err);
	if (!interest)
		return NULL;
	add_name(interest, path);
	for (const char *at = path; (at = strchr(at, '/')); at++)
		add_name(interest, at + 1);
	interest->depth = interest->count;
	if (file)
		add_name(interest, file);
	return interest;
}

void interest_set_key(struct interest *interest, uint64_t key)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; !interest->key && i < interest->count; i++) {
		struct name *name = &interest->names[i];

		LIST_INSERT_HEAD(&buckets[name->hash % BUCKETS], name, link);
	}
	keyed += !interest->key;
	interest->key = key;
	pthread_mutex_unlock(&lock);
}

void interest_destroy(struct interest *interest)
{
	if (!interest)
		return;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; interest->key && i < interest->count; i++)
		LIST_REMOVE(&interest->names[i], link);
	if (interest->queued)
		LIST_REMOVE(interest, link);
	keyed -= interest->key != 0;
	pthread_mutex_unlock(&lock);
	free(interest);
}

void interest_set_watch(struct interest *interest, size_t depth, int watch)
{
	pthread_mutex_lock(&lock);
	if (depth < interest->depth && interest->names[depth].watch != watch) {
		interest->names[depth].watch = watch;
		if (depth > 0)
			interest->names[depth - 1].seen++;
	}
	pthread_mutex_unlock(&lock);
}

void interest_note_cgroup(struct interest *interest)
{
	pthread_mutex_lock(&lock);
	interest->names[interest->depth - 1].seen++;
	pthread_mutex_unlock(&lock);
}

bool interest_take_unseen(struct interest *interest)
{
	bool unseen = false;

	pthread_mutex_lock(&lock);
	for (struct name *name = interest->names; name < interest->names + interest->depth;
	     name++) {
		unseen |= name->seen < 0;
		name->seen = name->seen < 0 ? 0 : name->seen;
	}
	pthread_mutex_unlock(&lock);
	return unseen;
}

void interests_note_removal(const char *name, int watch)
{
	const uint32_t wanted = hash(name);
	struct name *each;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(each, &buckets[wanted % BUCKETS], link)
		each->seen -= each->hash == wanted && each->watch == watch;
	pthread_mutex_unlock(&lock);
}

static void enqueue(struct interest *interest)
{
	if (!interest->queued)
		LIST_INSERT_HEAD(&queue, interest, link);
	interest->queued = true;
}

void interests_raise(const char *name)
{
	const uint32_t wanted = name ? hash(name) : 0;
	const size_t first = wanted % BUCKETS, end = name ? first + 1 : BUCKETS;
	const struct name *each;

	pthread_mutex_lock(&lock);
	for (size_t i = first; i < end; i++)
		LIST_FOREACH(each, &buckets[i], link)
			if (!name || each->hash == wanted)
				enqueue(each->interest);
	pthread_mutex_unlock(&lock);
}

uint64_t interests_next(void)
{
	uint64_t key = 0;

	pthread_mutex_lock(&lock);
	struct interest *interest = LIST_FIRST(&queue);
	if (interest) {
		LIST_REMOVE(interest, link);
		interest->queued = false;
		key = interest->key;
	}
	pthread_mutex_unlock(&lock);
	return key;
}

bool interests_exist(void)
{
	pthread_mutex_lock(&lock);
	const bool any = keyed > 0;
	pthread_mutex_unlock(&lock);
	return any;
}

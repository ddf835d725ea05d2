#include "fs/fuse/snapshot.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/heap.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/procfs.h"
#include "pmc/base/thread.h"

#include <stdlib.h>

#define IDLE_NS (300 * NS_PER_S) /* after which an unused snapshot leaves the cache */

/* What a render depends on besides the samples. Root and the host owner are all zeroes. */
struct readers {
	uid_t uid;
	gid_t gid;
	size_t group_count;
	uint64_t groups[MAX_CALLER_GROUPS];
};

struct snapshot {
	unsigned file; /* a node index */
	struct readers readers;
	uint64_t version;
	uint64_t serial;    /* in the order in which renders start */
	uint64_t max_bytes; /* what the quota allowed it */

	unsigned references; /* not counting the cache */
	bool is_cached, is_done, is_being_checked;
	bool is_recorded;
	bool is_unshareable; /* the reader's groups changed or were unreadable mid-render */
	struct image *image;
	struct error refusal; /* if it is done, and has no image */
	struct charge charge;
	/* NULL while a render or a check has it, and once the snapshot is not cached. */
	struct render_cache *render_cache;
	struct charge render_charge;
	uint64_t used_ns;
	LIST_ENTRY(snapshot) in_dir; /* while it is cached */
	LIST_ENTRY(snapshot) link;   /* in `snapshots`, and finally in a list of unused ones */
};

LIST_HEAD(snapshot_list, snapshot);

static struct snapshot_list snapshots;
static struct render_cache *unused_caches;
static uint64_t next_serial;
static struct pairmap adopted = { .value_size = sizeof(struct snapshot *) }; /* by serial */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t render_ended = PTHREAD_COND_INITIALIZER;

static void readers_of(struct readers *readers, const struct caller *caller)
{
	*readers = (struct readers){ 0 };
	if (caller->privileged)
		return;
	char *status = status_read(caller->thread);
	readers->uid = caller->uid;
	readers->gid = caller->gid;
	if (status)
		readers->group_count =
			status_numbers(status, "Groups", 10, readers->groups, MAX_CALLER_GROUPS);
	free(status);
}

static bool are_same(const struct readers *a, const struct readers *b)
{
	return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
	       memcmp(a->groups, b->groups, a->group_count * sizeof(a->groups[0])) == 0;
}

static void collect_if_unused(struct snapshot *snapshot, struct snapshot_list *unused)
{
	if (snapshot->references || snapshot->is_cached)
		return;
	LIST_REMOVE(snapshot, link);
	quota_return(&snapshot->charge);
	LIST_INSERT_HEAD(unused, snapshot, link);
}

static void discard_render_cache(struct render_cache *cache)
{
	if (!cache)
		return;
	cache->next = unused_caches;
	unused_caches = cache;
}

static struct render_cache *take_render_cache(struct snapshot *snapshot)
{
	struct render_cache *cache = snapshot->render_cache;

	quota_return(&snapshot->render_charge);
	snapshot->render_charge = (struct charge){ 0 };
	snapshot->render_cache = NULL;
	return cache;
}

/* Takes over the cache, which may be NULL. It gets only the quota that images leave. */
static void keep_render_cache(struct snapshot *snapshot, struct render_cache *cache)
{
	const struct charge charge = { snapshot->readers.uid,
				       { [RESOURCE_PROFILE_BYTES] = cache ? cache->bytes : 0 } };

	if (snapshot->is_cached && quota_take(&charge, &(struct error){ 0 }) == 0) {
		snapshot->render_cache = cache;
		snapshot->render_charge = charge;
	} else {
		discard_render_cache(cache);
	}
}

static void uncache(struct snapshot *snapshot, struct snapshot_list *unused)
{
	if (snapshot->is_cached)
		LIST_REMOVE(snapshot, in_dir);
	snapshot->is_cached = false;
	discard_render_cache(take_render_cache(snapshot));
	collect_if_unused(snapshot, unused);
}

/* Freeing a large image is slow, so it happens outside the lock. */
static void unlock_and_free(struct snapshot_list *unused)
{
	struct render_cache *caches = unused_caches;

	unused_caches = NULL;
	pthread_mutex_unlock(&lock);
	for (struct render_cache *next; caches; caches = next) {
		next = caches->next;
		thread_expect_delay();
		caches->destroy(caches);
	}
	for (struct snapshot *snapshot = LIST_FIRST(unused), *next; snapshot; snapshot = next) {
		next = LIST_NEXT(snapshot, link);
		if (snapshot->image) {
			thread_expect_delay();
			snapshot->image->destroy(snapshot->image);
		}
		free(snapshot);
	}
}

static struct snapshot *find_cached(struct node node, const struct readers *readers)
{
	struct snapshot *snapshot;

	LIST_FOREACH(snapshot, &node.dir->snapshots, in_dir)
		if (snapshot->file == node.index && are_same(&snapshot->readers, readers))
			break;
	return snapshot;
}

/* What a user's snapshots hold. */
struct usage {
	bool is_rendering;
	uint64_t idle_bytes;   /* in render caches, and in snapshots that are not open */
	uint64_t sample_bytes; /* samples that the open ones would pin through a reset */
};

static struct usage usage_of(uid_t uid)
{
	struct usage usage = { 0 };
	const struct snapshot *snapshot;

	for (snapshot = uid ? LIST_FIRST(&snapshots) : NULL; snapshot;
	     snapshot = LIST_NEXT(snapshot, link)) {
		if (snapshot->readers.uid != uid)
			continue;
		usage.is_rendering |= !snapshot->is_done;
		usage.idle_bytes += snapshot->render_charge.amounts[RESOURCE_PROFILE_BYTES];
		if (snapshot->image && snapshot->references)
			usage.sample_bytes += snapshot->image->sample_bytes;
		else
			usage.idle_bytes += snapshot->charge.amounts[RESOURCE_PROFILE_BYTES];
	}
	return usage;
}

/* The bytes that a new image may use, given that idle ones can be evicted. */
static uint64_t allowance(uid_t uid)
{
	return uid ? quota_left(uid, RESOURCE_PROFILE_BYTES) + usage_of(uid).idle_bytes
		   : UINT64_MAX;
}

static void evict_idle(uid_t uid, struct snapshot_list *unused)
{
	for (struct snapshot *snapshot = LIST_FIRST(&snapshots), *next; snapshot; snapshot = next) {
		next = LIST_NEXT(snapshot, link);
		if (snapshot->readers.uid == uid && snapshot->image &&
		    (!snapshot->references || snapshot->render_cache))
			uncache(snapshot, unused);
	}
}

static void on_idle_timer(struct timer *timer)
{
	struct snapshot_list unused = { 0 };

	pthread_mutex_lock(&lock);
	for (struct snapshot *snapshot = LIST_FIRST(&snapshots), *next; snapshot; snapshot = next) {
		next = LIST_NEXT(snapshot, link);
		if (!snapshot->is_cached || !snapshot->is_done)
			continue;
		if (clock_now_ns() < snapshot->used_ns + IDLE_NS)
			timer_arm(timer, snapshot->used_ns + IDLE_NS);
		else
			uncache(snapshot, &unused);
	}
	if (!LIST_EMPTY(&unused))
		heap_trim_soon();
	unlock_and_free(&unused);
}

static void note_use(struct snapshot *snapshot)
{
	static struct timer idle_timer = { .run = on_idle_timer };

	snapshot->used_ns = clock_now_ns();
	timer_arm(&idle_timer, snapshot->used_ns + IDLE_NS);
}

/*
 * A new image's samples are still in their bank, and paid for there. So only those of the user's
 * other open images count against it, and a full buffer can always be opened.
 */
static int charge_image(struct snapshot *snapshot, const struct image *image,
			struct snapshot_list *unused, struct error *err)
{
	const struct charge charge = {
		snapshot->readers.uid,
		{ [RESOURCE_PROFILE_BYTES] = image->own_bytes + sizeof(*snapshot) },
	};
	const uint64_t limit = quotas[RESOURCE_BUFFER_BYTES].limit;

	if (image->sample_bytes && usage_of(charge.uid).sample_bytes > limit)
		return fail(err, EDQUOT,
			    "the files that you have open hold more samples than your quota of %ju "
			    "buffer_bytes; close some",
			    (uintmax_t)limit);
	if (quota_take(&charge, err) < 0) {
		evict_idle(charge.uid, unused);
		if (quota_take(&charge, err) < 0)
			return -1;
	}
	snapshot->charge = charge;
	return 0;
}

struct flat_image {
	struct image image;
	char bytes[];
};

static void flat_read(const struct image *image, char *buffer, uint64_t offset, size_t length)
{
	memcpy(buffer, CONTAINER_OF(image, struct flat_image, image)->bytes + offset, length);
}

static void flat_destroy(struct image *image)
{
	free(CONTAINER_OF(image, struct flat_image, image));
}

/*
 * An image generates its bytes at each read. Where the bytes take less memory, keep them instead.
 */
static struct image *flatten(struct image *image)
{
	const uint64_t bytes = sizeof(struct flat_image) + image->size;
	struct flat_image *flat = bytes < image->own_bytes ? malloc(bytes) : NULL;

	if (!flat)
		return image;
	flat->image = (struct image){ image->size, flat_read, flat_destroy, .own_bytes = bytes };
	if (image->size)
		image->read(image, flat->bytes, 0, image->size);
	image->destroy(image);
	return &flat->image;
}

static void render(struct snapshot *snapshot, const struct image_type *type,
		   const struct view *view, struct render_cache *cache)
{
	struct snapshot_list unused = { 0 };
	struct readers after;
	struct error err = { 0 };
	struct view caching = *view;

	caching.cache = view->period ? NULL : &cache;
	struct image *image = type->render(&caching, snapshot->max_bytes, &err);
	if (image)
		image = flatten(image);
	else if (err.code == EDQUOT)
		quota_refuse(RESOURCE_PROFILE_BYTES, &err);
	readers_of(&after, &view->caller);
	pthread_mutex_lock(&lock);
	const bool accepted = image && charge_image(snapshot, image, &unused, &err) == 0;
	snapshot->image = accepted ? image : NULL;
	snapshot->refusal = err;
	snapshot->is_done = true;
	snapshot->is_unshareable = !are_same(&after, &snapshot->readers);
	/* A refusal is cached only if it is for the size, and so would recur. */
	const bool is_cacheable = image ? accepted : err.code == E2BIG || err.code == EDQUOT;
	/* A period's files are many, and mostly read once. */
	if (!is_cacheable || snapshot->is_unshareable || view->period)
		uncache(snapshot, &unused);
	keep_render_cache(snapshot, cache);
	note_use(snapshot);
	pthread_cond_broadcast(&render_ended);
	unlock_and_free(&unused);
	if (image && !accepted)
		image->destroy(image);
}

/* A render that began after the open is new enough, whatever has been sampled since. */
static bool can_serve(const struct snapshot *cached, const struct snapshot *wanted)
{
	if (cached->is_done && !cached->image && cached->refusal.code == EDQUOT &&
	    allowance(cached->readers.uid) > cached->max_bytes)
		return false;
	return cached->version == wanted->version || cached->serial >= wanted->serial;
}

/*
 * Returns a reference to a finished snapshot that can serve `wanted`, or NULL if the caller must
 * render, with any `cache` that it sets. Each user renders one at a time, since one may take the
 * whole quota.
 */
static struct snapshot *await_cached(struct node node, const struct snapshot *wanted,
				     struct render_cache **cache, struct snapshot_list *unused)
{
	for (;;) {
		struct snapshot *cached = find_cached(node, &wanted->readers);

		if (cached && can_serve(cached, wanted)) {
			cached->references++;
			while (!cached->is_done)
				pthread_cond_wait(&render_ended, &lock);
			note_use(cached);
			if (!cached->is_unshareable)
				return cached;
			cached->references--;
			collect_if_unused(cached, unused);
		} else if ((cached && !cached->is_done) ||
			   usage_of(wanted->readers.uid).is_rendering) {
			pthread_cond_wait(&render_ended, &lock);
		} else {
			if (cached) {
				*cache = take_render_cache(cached);
				uncache(cached, unused);
			}
			return NULL;
		}
	}
}

static void begin_render(struct snapshot *snapshot, struct dir *dir)
{
	snapshot->serial = next_serial++;
	snapshot->max_bytes = allowance(snapshot->readers.uid);
	snapshot->references = 1;
	snapshot->is_cached = !dir->gone;
	if (snapshot->is_cached)
		LIST_INSERT_HEAD(&dir->snapshots, snapshot, in_dir);
	LIST_INSERT_HEAD(&snapshots, snapshot, link);
}

/* Uncaches a snapshot of the wanted version, if its render cache knows that it is outdated. */
static void check_cached(struct node node, const struct snapshot *wanted, const struct view *view,
			 struct snapshot_list *unused)
{
	struct snapshot *cached;

	while ((cached = find_cached(node, &wanted->readers)) && cached->is_being_checked)
		pthread_cond_wait(&render_ended, &lock);
	if (!cached || !cached->render_cache || cached->version != wanted->version)
		return;
	struct render_cache *cache = take_render_cache(cached);
	cached->references++;
	cached->is_being_checked = true;
	pthread_mutex_unlock(&lock);
	const bool is_current = cache->is_current(cache, view);
	pthread_mutex_lock(&lock);
	cached->is_being_checked = false;
	cached->references--;
	keep_render_cache(cached, cache);
	if (!is_current || !cached->render_cache)
		uncache(cached, unused);
	pthread_cond_broadcast(&render_ended);
}

struct snapshot *snapshot_open(struct node node, const struct view *view, struct error *err)
{
	const struct image_type *type = node_type(node)->image;
	struct snapshot *wanted = allocate(sizeof(*wanted), err);
	struct snapshot_list unused = { 0 };

	if (!wanted)
		return NULL;
	wanted->file = node.index;
	readers_of(&wanted->readers, &view->caller);
	wanted->version = type->version(view);
	pthread_mutex_lock(&lock);
	wanted->serial = next_serial;
	check_cached(node, wanted, view, &unused);
	struct render_cache *cache = NULL;
	struct snapshot *snapshot = await_cached(node, wanted, &cache, &unused);
	if (!snapshot)
		begin_render(wanted, node.dir);
	unlock_and_free(&unused);
	if (snapshot)
		free(wanted);
	else
		render(snapshot = wanted, type, view, cache);
	if (snapshot->image)
		return snapshot;
	*err = snapshot->refusal;
	snapshot_unref(snapshot);
	return NULL;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
	GUARD(&lock);
	snapshot->references++;
	return snapshot;
}

void snapshot_unref(struct snapshot *snapshot)
{
	struct snapshot_list unused = { 0 };

	if (!snapshot)
		return;
	pthread_mutex_lock(&lock);
	snapshot->references--;
	collect_if_unused(snapshot, &unused);
	unlock_and_free(&unused);
}

const struct image *snapshot_image(const struct snapshot *snapshot)
{
	return snapshot->image;
}

bool snapshots_have_same_readers(const struct snapshot *a, const struct snapshot *b)
{
	return are_same(&a->readers, &b->readers);
}

bool snapshot_current_size(struct node node, const struct view *view, uint64_t *size)
{
	const uint64_t version = node_type(node)->image->version(view);
	const struct snapshot *snapshot;

	GUARD(&lock);
	LIST_FOREACH(snapshot, &node.dir->snapshots, in_dir) {
		if (snapshot->file == node.index && snapshot->readers.uid == payer(&view->caller) &&
		    snapshot->image && snapshot->version == version) {
			*size = snapshot->image->size;
			break;
		}
	}
	return snapshot;
}

void snapshots_expire(struct dir *dir)
{
	struct snapshot_list unused = { 0 };

	pthread_mutex_lock(&lock);
	while (!LIST_EMPTY(&dir->snapshots))
		uncache(LIST_FIRST(&dir->snapshots), &unused);
	unlock_and_free(&unused);
}

static void transfer_readers(struct state_io *io, struct readers *readers)
{
	STATE(io, readers->uid, readers->gid, readers->group_count);
	for (size_t i = 0; i < readers->group_count && i < MAX_CALLER_GROUPS; i++)
		STATE(io, readers->groups[i]);
}

/* Only the bytes are handed over, and not the samples that they are made from. */
static void save_snapshot(struct state_io *io, void *object)
{
	struct snapshot *snapshot = object;
	const uint64_t size = state_number(io, snapshot->image->size);

	transfer_readers(io, &snapshot->readers);
	if (size > 0 && text_reserve(&io->out, size)) {
		snapshot->image->read(snapshot->image, io->out.data + io->out.length, 0, size);
		io->out.length += size;
	}
}

/* An image may be far larger than the tree that it is made from, and was charged for. */
static bool fits_quota_when_flat(const struct snapshot *wanted)
{
	const struct snapshot *snapshot;
	uint64_t bytes = 0;

	GUARD(&lock);
	LIST_FOREACH(snapshot, &snapshots, link)
		if (snapshot == wanted ||
		    (snapshot->is_recorded && snapshot->readers.uid == wanted->readers.uid))
			bytes += snapshot->image->size + sizeof(*snapshot);
	return bytes <= quotas[RESOURCE_PROFILE_BYTES].limit;
}

void snapshot_record(struct snapshot *snapshot)
{
	if (state_mode() != STATE_FINAL) {
		snapshot->is_recorded = false;
	} else if (!snapshot->is_recorded &&
		   (!snapshot->readers.uid || fits_quota_when_flat(snapshot))) {
		state_save(RECORD_SNAPSHOT, snapshot->serial, save_snapshot, snapshot);
		snapshot->is_recorded = true;
	}
}

void snapshot_transfer_reference(struct state_io *io, struct snapshot **snapshot)
{
	const uint64_t number = state_number(io, *snapshot ? (*snapshot)->serial + 1 : 0);
	struct snapshot *const *found = number ? pairmap_find(&adopted, number - 1, 0) : NULL;

	if (io->loading && found)
		*snapshot = snapshot_ref(*found);
}

static void adopt_snapshot(struct state_io *io, void *unused)
{
	const uint64_t size = state_number(io, 0);
	struct flat_image *flat = state_allocate(sizeof(*flat) + size);
	struct snapshot *snapshot = state_allocate(sizeof(*snapshot));
	struct snapshot **entry = state_allocated(pairmap_add(&adopted, io->id, 0));
	struct snapshot_list none = { 0 };
	struct error err;

	(void)unused;
	*entry = snapshot;
	*snapshot = (struct snapshot){ .serial = io->id, .references = 1, .is_done = true };
	flat->image = (struct image){ size, flat_read, flat_destroy, .own_bytes = size };
	snapshot->image = &flat->image;
	transfer_readers(io, &snapshot->readers);
	state_bytes(io, flat->bytes, size);
	next_serial = io->id + 1;
	LIST_INSERT_HEAD(&snapshots, snapshot, link);
	charge_image(snapshot, &flat->image, &none, &err);
}

void snapshots_adopt(void)
{
	state_load_all(RECORD_SNAPSHOT, adopt_snapshot, NULL);
}

void snapshots_end_adoption(void)
{
	size_t position = 0;

	for (struct snapshot **entry; (entry = pairmap_next(&adopted, &position));)
		snapshot_unref(*entry);
	pairmap_clear(&adopted);
}

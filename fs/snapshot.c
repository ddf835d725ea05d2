#include "fs/snapshot.h"

#include <stdlib.h>
#include <unistd.h>

#define FIRST_INODE (UINT64_C(1) << 62)

struct snapshot {
	fuse_ino_t inode, file_inode;
	uint64_t home_id;
	uid_t uid;
	uint64_t version, size;
	struct image *image; /* kept while it is the latest, or open */
	bool latest;
	uint64_t lookups;
	unsigned opens;
	LIST_ENTRY(snapshot) link;
};

static LIST_HEAD(, snapshot) snapshots;
static fuse_ino_t next_inode = FIRST_INODE;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct snapshot *find(fuse_ino_t inode)
{
	struct snapshot *snapshot = LIST_FIRST(&snapshots);

	while (snapshot && snapshot->inode != inode)
		snapshot = LIST_NEXT(snapshot, link);
	return snapshot;
}

/* Frees whatever nothing needs any more, and unlocks. */
static void sweep_and_unlock(void)
{
	for (struct snapshot *snapshot = LIST_FIRST(&snapshots), *next; snapshot; snapshot = next) {
		next = LIST_NEXT(snapshot, link);
		if (snapshot->latest || snapshot->opens)
			continue;
		if (snapshot->image)
			snapshot->image->destroy(snapshot->image);
		snapshot->image = NULL;
		if (snapshot->lookups == 0) {
			LIST_REMOVE(snapshot, link);
			free(snapshot);
		}
	}
	pthread_mutex_unlock(&lock);
}

/* Returns the inode of the snapshot that is still good, or 0. */
static fuse_ino_t reuse(fuse_ino_t file_inode, uid_t uid, uint64_t version)
{
	struct snapshot *snapshot;
	fuse_ino_t inode = 0;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(snapshot, &snapshots, link) {
		if (!snapshot->latest || snapshot->file_inode != file_inode || snapshot->uid != uid)
			continue;
		snapshot->latest = !inode && snapshot->version == version;
		if (snapshot->latest) {
			snapshot->lookups++;
			inode = snapshot->inode;
		}
	}
	sweep_and_unlock();
	return inode;
}

static fuse_ino_t take(struct node node, const struct view *view, struct error *err)
{
	const struct image_type *type = node_type(node)->image;
	const uint64_t version = type->version(view);
	fuse_ino_t inode = reuse(node_inode(node), view->caller.uid, version);

	if (inode)
		return inode;
	struct snapshot *snapshot = allocate(sizeof(*snapshot), err);
	struct image *image = snapshot ? type->render(view, UINT64_MAX, err) : NULL;
	if (!image) {
		free(snapshot);
		return 0;
	}
	pthread_mutex_lock(&lock);
	inode = next_inode++;
	*snapshot = (struct snapshot){ .inode = inode,
				       .file_inode = node_inode(node),
				       .home_id = node.home->id,
				       .uid = view->caller.uid,
				       .version = version,
				       .size = image->size,
				       .image = image,
				       .latest = !node.home->gone,
				       .lookups = 1 };
	LIST_INSERT_HEAD(&snapshots, snapshot, link);
	sweep_and_unlock();
	return inode;
}

fuse_ino_t snapshot_look_up(struct node node, const struct caller *caller)
{
	const struct view view = { .home = node.home, .bank = node.home->bank, .caller = *caller };
	struct error ignored;
	/* Whoever may not read it must not learn its size, or make the daemon work. */
	const fuse_ino_t inode = node_allows(node, caller, R_OK) ? take(node, &view, &ignored) : 0;

	return inode ? inode : node_inode(node);
}

void snapshot_forget(fuse_ino_t inode, uint64_t lookups)
{
	if (inode < FIRST_INODE)
		return;
	pthread_mutex_lock(&lock);
	struct snapshot *snapshot = find(inode);
	if (snapshot)
		snapshot->lookups -= lookups;
	sweep_and_unlock();
}

/* A copy, or one that stands for the inode itself if that is no snapshot's. */
static struct snapshot describe(fuse_ino_t inode)
{
	struct snapshot copy = { .file_inode = inode };

	if (inode < FIRST_INODE)
		return copy;
	pthread_mutex_lock(&lock);
	const struct snapshot *snapshot = find(inode);
	if (snapshot)
		copy = *snapshot;
	pthread_mutex_unlock(&lock);
	return copy;
}

fuse_ino_t snapshot_file_inode(fuse_ino_t inode)
{
	return describe(inode).file_inode;
}

uint64_t snapshot_size(fuse_ino_t inode)
{
	return describe(inode).size;
}

struct snapshot *snapshot_open(fuse_ino_t inode, struct node node, const struct view *view,
			       struct error *err)
{
	pthread_mutex_lock(&lock);
	struct snapshot *snapshot = find(inode);
	if (snapshot && snapshot->image && snapshot->uid == view->caller.uid)
		snapshot->opens++;
	else
		snapshot = NULL;
	pthread_mutex_unlock(&lock);
	if (snapshot)
		return snapshot;
	/* The look-up could not say why it had nothing to show, so find out again. */
	const fuse_ino_t fresh = inode < FIRST_INODE ? take(node, view, err) : inode;
	if (fresh && fresh != inode)
		snapshot_forget(fresh, 1);
	if (fresh)
		error_set(err, ESTALE, "the samples have changed");
	return NULL;
}

void snapshot_read(const struct snapshot *snapshot, fuse_req_t request, uint64_t offset,
		   size_t size)
{
	const uint64_t left = offset < snapshot->size ? snapshot->size - offset : 0;
	char *buffer = malloc(size);

	if (size > left)
		size = left;
	if (!buffer) {
		fuse_reply_err(request, ENOMEM);
		return;
	}
	if (size)
		snapshot->image->read(snapshot->image, buffer, offset, size);
	fuse_reply_buf(request, buffer, size);
	free(buffer);
}

void snapshot_close(struct snapshot *snapshot)
{
	pthread_mutex_lock(&lock);
	snapshot->opens--;
	sweep_and_unlock();
}

void snapshots_expire(const struct home *home)
{
	struct snapshot *snapshot;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(snapshot, &snapshots, link)
		snapshot->latest &= snapshot->home_id != home->id;
	sweep_and_unlock();
}

void snapshots_free(void)
{
	struct snapshot *snapshot;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(snapshot, &snapshots, link) {
		snapshot->latest = false;
		snapshot->lookups = 0;
	}
	sweep_and_unlock();
}
